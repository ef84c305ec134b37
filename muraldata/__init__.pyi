from .base.errors import MuralError as MuralError
from .dataset.published.importing import import_dataset as import_dataset
from .dataset.samples.augment import augment as augment
from .dataset.samples.bank import build_masks as build_masks
from .dataset.sharing.export import export as export
from .dataset.sources.build import build_lines as build_lines
from .dataset.storage.loader import ShardDataset as ShardDataset
from .dataset.storage.verify import verify as verify
from .editor.edit import edit as edit
from .evaluation.evaluate import evaluate as evaluate
from .finding.detector import DamageDetector as DamageDetector
from .finding.detector import find_damage as find_damage
from .imaging.files import read_image as read_image
from .imaging.synthetic import paint as paint
from .models.registry import register_model as register_model
from .report.page import write_report as write_report
from .restoration.restore import restore as restore
from .restoration.restorer import Restorer as Restorer
from .training.recipes.recipe import Recipe as Recipe
from .training.registry import register_recipe as register_recipe
from .training.train import train as train
from .workflows.demo import demo as demo
from .workflows.pipeline import run as run

__version__: str
