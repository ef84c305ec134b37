"""`demo`: the whole chain on synthetic paintings, with no download."""

from pathlib import Path

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_text
from muraldata.base.messages import log
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import rng_for
from muraldata.base.settings import documents_options
from muraldata.dataset.samples.augment import augment
from muraldata.dataset.sources.build import build_lines
from muraldata.evaluation.evaluate import evaluate
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import write_bits
from muraldata.imaging.noise import fractal_noise
from muraldata.imaging.sheets import sheet
from muraldata.imaging.synthetic import paint
from muraldata.lines.drawings import write_drawing
from muraldata.masks.generate import cracks, losses
from muraldata.report.page import write_report
from muraldata.restoration.restorer import Restorer
from muraldata.training.train import train
from muraldata.workflows.settings import DEFAULT_DEMO, DemoSettings

MARKER = ".muraldata-demo"
PAINTING_PX = 512
SAMPLE_PX = 128
CROP_PX = 64
SAMPLES_PER_PAINTING = 20
VALIDATION_PAIRS = 12
SHOWPIECE_SEED = 2
FIRST_PAINTING_SEED = 1000  # so that the showpiece is never among them
DAMAGE_SHARE = 0.07  # of cracks, and again of losses
PLASTER_RGB = (228, 220, 204)
PLASTER_GRAIN = 5


def _claim(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise MuralError(f"{folder} holds other files. Give the demo an empty or new folder.")
    write_text(folder / MARKER, "")


def _write_paintings(folder: Path, settings: DemoSettings) -> None:
    def write_painting(number: int) -> None:
        seed = FIRST_PAINTING_SEED * (settings.seed + 1) + number
        painting, _ = paint(seed, PAINTING_PX, PAINTING_PX)
        write_image(folder / f"painting-{number:03d}.png", painting)

    list(parallel_map(write_painting, range(settings.paintings), settings.jobs, threads=True))


def _damage(painting: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The painting with cracks and losses of bare plaster, and their mask."""
    rng = rng_for("demo damage")
    mask = cracks(rng, PAINTING_PX, DAMAGE_SHARE) | losses(rng, PAINTING_PX, DAMAGE_SHARE)
    grain = PLASTER_GRAIN * fractal_noise(rng, mask.shape, (16, 16), 0.9)
    plaster = (grain[..., None] + PLASTER_RGB).clip(0, 255).astype(np.uint8)
    return np.where(mask[..., None], plaster, painting), mask


def _restore_showpiece(folder: Path, settings: DemoSettings) -> np.ndarray:
    """Damage a painting that training never saw, and restore it with its true outlines as the painter's drawing."""
    painting, lines = paint(SHOWPIECE_SEED, PAINTING_PX, PAINTING_PX)
    damaged, mask = _damage(painting)
    restorer = Restorer(device=settings.device, jobs=settings.jobs)
    restored = restorer(damaged, mask, lines, lines_mode="replace")
    write_image(folder / "damaged.png", damaged)  # these three let the user try `muraldata restore`
    write_bits(folder / "mask.png", mask)
    write_drawing(folder / "lines.png", lines)
    write_image(folder / "restored.png", restored)
    return sheet([[damaged, ~lines, restored]], ["damaged", "the painter's drawing", "restored"], PAINTING_PX)


@documents_options(DemoSettings)
def demo(
    folder: PathLike = DEFAULT_DEMO,
    *,
    minutes: float = DemoSettings.minutes,
    paintings: int = DemoSettings.paintings,
    seed: int = DemoSettings.seed,
    device: str | None = DemoSettings.device,
    jobs: int | None = DemoSettings.jobs,
) -> Path:
    """Run every step on synthetic paintings, with no download.

    Args:
        folder: Where to work: a new or empty folder, or that of an earlier demo.

    Returns:
        The path of a picture of a damaged painting, its drawing and its restoration. report.html is beside it.
    """
    settings = DemoSettings.from_arguments(locals())
    folder = Path(folder)
    raw = folder / "raw"
    dataset = folder / "out"
    _claim(folder)

    log.info("Painting %d murals, drawing their lines and cutting samples.", paintings)
    _write_paintings(raw, settings)
    build_lines(raw, dataset, seed=seed, device=device, jobs=jobs)
    augment(dataset, target=SAMPLES_PER_PAINTING * paintings, size=SAMPLE_PX, seed=seed, jobs=jobs)
    run = train(
        dataset,
        model="muralnet",
        minutes=minutes,
        perceptual="none",
        crop=CROP_PX,
        val_pairs=VALIDATION_PAIRS,
        seed=seed,
        device=device,
        jobs=jobs,
    )

    log.info("Scoring that short run beside the bundled restorer, and restoring a painting with the latter.")
    evaluate(dataset, [run.best, "bundled"], features="none", conditions="intact", seed=seed, device=device, jobs=jobs)
    write_report(dataset, folder / "report.html")
    picture = folder / "demo.png"
    write_image(picture, _restore_showpiece(folder / "restoration", settings))
    return picture
