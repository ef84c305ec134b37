"""The damage of a photograph is never learnt or scored."""

import pytest
import torch
from damage_helpers import is_magenta
from helpers import CPU, random_vgg

import muraldata
from muraldata import ShardDataset
from muraldata.lines.settings import LineSettings
from muraldata.models import registry
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.networks.lite import Draft
from muraldata.models.plugins import load_plugins
from muraldata.models.registry import model_spec
from muraldata.training.batches import Batch, Stream
from muraldata.training.ranks import Ranks
from muraldata.training.registry import make_recipe
from muraldata.training.settings import TrainSettings
from muraldata.training.validation import Validation


def damaged_pixels(folder):
    stream = Stream(ShardDataset(folder / "out").pairs, "lines", side=32, roughen=None, seed=0)
    return torch.stack([pixels for pixels in map(stream.__getitem__, range(40)) if pixels[..., 3].max() > 1][:1])


def test_a_batch_hides_the_damage(magenta):
    pixels = damaged_pixels(magenta)
    batch = Batch.unpack(pixels, Ranks.alone(CPU))
    damage = batch.valid[0, 0] == 0
    assert is_magenta({"image": pixels[0, ..., :3].permute(2, 0, 1)})[damage].mean() > 0.3
    assert (batch.mask[0, 0][damage] == 1).all() and (batch.image[0][:, damage] == 0.5).all()
    assert batch.hole_share == batch.holes.mean() < batch.mask.mean()


@pytest.mark.parametrize("model", ["lite", "muralnet", "scanet"])
def test_no_term_of_any_recipe_depends_on_what_is_painted_on_damage(magenta, model, monkeypatch):
    recipe = make_recipe(model_spec(model), TrainSettings(model=model, precision="fp32"), LineSettings()).eval()
    recipe.vgg = random_vgg("vgg16")
    batch = Batch.unpack(damaged_pixels(magenta), Ranks.alone(CPU))
    painted = torch.rand_like(batch.image, requires_grad=True)
    for name in ("textured", "structure", "corrected", "coarse"):
        monkeypatch.setattr(recipe.model, name, lambda *layers: painted, raising=False)
    if model == "lite":
        monkeypatch.setattr(recipe.model, "draft", lambda *layers: Draft(painted, painted[:, :1], painted))
    if model == "scanet":
        monkeypatch.setattr(recipe.model.g2, "forward", lambda *layers: painted)

    for stage in recipe.stages():
        terms = recipe(stage, batch)
        (gradient,) = torch.autograd.grad(sum(terms.values()), painted)
        assert (gradient * batch.valid).any() and not (gradient * (1 - batch.valid)).any()
        with torch.no_grad():
            painted += 1 - batch.valid
        assert recipe(stage, batch) == terms


OWN_RECIPE = """
import muraldata, torch

@muraldata.register_model("blind")
class Blind(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.picture = torch.nn.Parameter(torch.zeros(1, 3, 256, 256))

    def forward(self, image, mask, lines):
        return self.picture[..., : image.shape[2], : image.shape[3]].expand_as(image)

@muraldata.register_recipe("blind")
class BlindRecipe(muraldata.Recipe):
    def losses(self, batch):
        output = self.model.network(batch.image, batch.mask, batch.guide)
        return {"l1": (output - batch.image).abs().mean()}
"""


def test_a_users_recipe_that_knows_nothing_of_damage_does_not_learn_it(magenta, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_ENTRIES", dict(registry._ENTRIES))  # so that the plug-in is forgotten
    (tmp_path / "blind.py").write_text(OWN_RECIPE)
    load_plugins([str(tmp_path / "blind.py")])
    recipe = make_recipe(model_spec("blind"), TrainSettings(model="blind"), LineSettings())
    batch = Batch.unpack(damaged_pixels(magenta), Ranks.alone(CPU))
    recipe(recipe.stages()[0], batch)["l1"].backward()
    gradient = recipe.model.network.picture.grad[..., :32, :32]
    assert (gradient * batch.valid).any() and not (gradient * (1 - batch.valid)).any()


def test_scores_and_validation_do_not_depend_on_the_damage(magenta, green, tmp_path):
    model = Checkpoint.open("bundled").model(CPU)
    found = []
    for folder in (magenta, green):
        scores = muraldata.evaluate(folder / "out", conditions="none", features="none", limit=1, jobs=1)
        pairs = ShardDataset(folder / "out", "val").pairs
        model.guide = "sketch"  # Canny looks no farther than the rim that is cleared
        validation = Validation(pairs, 6)(model, torch.float32, tmp_path / "preview.png")
        means = [row["overall"][name]["mean"] for row in scores["rows"] for name in ("psnr", "psnr_hole", "ssim")]
        found.append([*means, validation["val_psnr"]])
    assert found[0] == pytest.approx(found[1], rel=0.005)
