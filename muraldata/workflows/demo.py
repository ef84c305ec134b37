"""`demo`: the whole chain on synthetic paintings, with no download."""

from pathlib import Path
from typing import Any

import numpy as np

import muraldata
from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_text
from muraldata.base.messages import log
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import rng_for
from muraldata.imaging.files import read_image, write_image
from muraldata.imaging.layers import write_bits
from muraldata.imaging.noise import fractal_noise
from muraldata.imaging.sheets import sheet
from muraldata.imaging.synthetic import paint
from muraldata.lines.drawings import write_drawing
from muraldata.masks.generate import cracks, losses
from muraldata.workflows.settings import DEFAULT_DEMO, DemoSettings

MARKER = ".muraldata-demo"
PAINTING_PX, SHOWPIECE = 512, 2
PLASTER = np.array((228, 220, 204))


def _restore_showpiece(folder: Path, settings: DemoSettings) -> np.ndarray:
    """Damage a painting that training never saw, and restore it with its true outlines as the painter's drawing."""
    (painting, lines), rng = paint(SHOWPIECE, PAINTING_PX, PAINTING_PX), rng_for("demo damage")
    mask = cracks(rng, PAINTING_PX, 0.07) | losses(rng, PAINTING_PX, 0.07)
    plaster = PLASTER + 5 * fractal_noise(rng, mask.shape, (16, 16), 0.9)[..., None]
    damaged = np.where(mask[..., None], plaster.clip(0, 255).astype(np.uint8), painting)
    write_image(folder / "damaged.png", damaged)
    write_bits(folder / "mask.png", mask)
    write_drawing(folder / "lines.png", lines)
    files = (folder / f"{name}.png" for name in ("damaged", "mask", "restored", "lines"))
    muraldata.restore(next(files), next(files), next(files), next(files), device=settings.device, jobs=settings.jobs)
    return sheet(
        [[damaged, ~lines, read_image(folder / "restored.png")]],
        ["damaged", "the painter's drawing", "restored"],
        PAINTING_PX,
    )


def demo(folder: PathLike = DEFAULT_DEMO, **options: Any) -> Path:
    """Run every step in `folder`, and return the picture to look at. Options: `DemoSettings`."""
    settings, folder = DemoSettings.parse(options), Path(folder)
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise MuralError(f"{folder} holds other files. Give the demo an empty or new folder.")
    write_text(folder / MARKER, "")
    raw, out, shared = folder / "raw", folder / "out", {"seed": settings.seed, "jobs": settings.jobs}

    def make(number: int) -> None:
        write_image(
            raw / f"painting-{number:03d}.png", paint(1000 * (settings.seed + 1) + number, PAINTING_PX, PAINTING_PX)[0]
        )

    log.info("Painting %d murals, drawing their lines and cutting samples.", settings.paintings)
    list(parallel_map(make, range(settings.paintings), settings.jobs, threads=True))
    muraldata.build_lines(raw, out, device=settings.device, **shared)
    muraldata.augment(out, target=20 * settings.paintings, size=128, **shared)
    run = muraldata.train(
        out,
        model="muralnet",
        minutes=settings.minutes,
        perceptual="none",
        crop=64,
        val_pairs=12,
        device=settings.device,
        **shared,
    )
    log.info("Scoring that short run beside the bundled restorer, and restoring a painting with the latter.")
    muraldata.evaluate(
        out, [run.best, "bundled"], features="none", conditions="intact", device=settings.device, **shared
    )
    muraldata.write_report(out, folder / "report.html")
    write_image(folder / "demo.png", _restore_showpiece(folder / "restoration", settings))
    return folder / "demo.png"
