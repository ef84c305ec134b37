"""Do damage masks matter? python benchmarks/bench_damage.py MURALS

Losses are painted onto the training and validation murals. lite then trains from scratch twice, with and
without the masks of those losses, and both are scored on the test murals, which stay as they were.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import muraldata
from muraldata.base.seeds import rng_for
from muraldata.dataset.storage.manifest import Manifest
from muraldata.evaluation.table import as_text
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import write_bits
from muraldata.masks.generate import generate_mask

SIZE_PX = 128
CROP_PX = 64
SAMPLES = 4000
SHARES = "70,10,20"
LOSS_KINDS = ("losses", "flaking", "cracks")
LOSS_BUCKET = "20-30"
LOSS_COLOURS = {"plaster": (226, 216, 196), "white": (255, 255, 255)}
LOSS_GRAIN = 5  # in levels of 255


def paint_losses(clean: Manifest, colour: tuple[int, int, int], work: Path) -> None:
    """Write the damaged photographs, their masks, and the clean dataset's split."""
    for name, source in clean.sources.items():
        image = muraldata.read_image(clean.path("images", name)).copy()
        if source.split != "test":
            rng = rng_for("painted loss", name)
            square = generate_mask(rng, max(source.shape), LOSS_BUCKET, str(rng.choice(LOSS_KINDS)))
            loss = square[: source.height, : source.width]
            grain = rng.normal(0, LOSS_GRAIN, (np.count_nonzero(loss), 1))
            image[loss] = np.clip(colour + grain, 0, 255)
            write_bits(work / "masks" / f"{name}.png", loss)
        write_image(work / "damaged" / f"{name}.png", image)
    rows = [f'"{name}",{source.split}\n' for name, source in clean.sources.items()]
    (work / "split.csv").write_text("".join(rows))


def train(work: Path, name: str, masks: Path | None, steps: int, jobs: int | None) -> str:
    dataset = work / name
    muraldata.build_lines(work / "damaged", dataset, damage=masks, split=work / "split.csv", jobs=jobs)
    muraldata.augment(dataset, target=SAMPLES, size=SIZE_PX, jobs=jobs)
    run = muraldata.train(dataset, model="lite", steps=steps, crop=CROP_PX, perceptual="none", jobs=jobs)
    return f"{name}={run.last}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("murals", type=Path)
    parser.add_argument("--losses", choices=LOSS_COLOURS, default="plaster")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--work", type=Path, help="A folder in which to keep the datasets, runs and figure.")
    arguments = parser.parse_args()
    jobs = arguments.jobs
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(arguments.work or temporary)
        clean = work / "clean"
        muraldata.build_lines(arguments.murals, clean, shares=SHARES, jobs=jobs)
        muraldata.augment(clean, target=1, size=SIZE_PX, jobs=jobs)
        paint_losses(Manifest.load(clean), LOSS_COLOURS[arguments.losses], work)
        checkpoints = [
            train(work, "without masks", None, arguments.steps, jobs),
            train(work, "with masks", work / "masks", arguments.steps, jobs),
        ]
        scores = muraldata.evaluate(
            clean,
            checkpoints,
            conditions="intact,none",
            buckets="10-20,30-40,50-60",
            limit=len(Manifest.load(clean).names_in("test")),
            against="without masks",
            features="none",
            figure=work / "figure.png",
            jobs=jobs,
        )
    print(as_text(scores))


if __name__ == "__main__":
    main()
