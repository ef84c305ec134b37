"""Train the bundled restorer: fine-tune a lite checkpoint on many varied views of its training murals.

    python pipelines/train_lite.py DATASET CHECKPOINT LINE_PAIRS/images WORK muraldata/weights/lite.safetensors

DATASET and CHECKPOINT come from cpu-dataset.toml and cpu-lite.toml. Only DATASET's training sources are used.
Each view is varied before its lines are drawn, so that picture and lines are as crisp as those of a user's scan.
"""

import argparse
import logging
from pathlib import Path

import cv2
import numpy as np

import muraldata
from muraldata.base.files import sha256_of
from muraldata.base.seeds import rng_for
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import resized
from muraldata.models.checkpoints import Checkpoint, save_checkpoint

SIDE_PX, VIEWS, PAINTINGS, SYNTHETIC_SHARE = 256, 2400, 40, 0.12
PIXEL_STAGE = {"steps": 5000, "batch_size": 16, "perceptual": "none"}
TEXTURE_STAGE = {"steps": 1200, "batch_size": 8, "one_stage": True, "content_weight": 0.2, "learning_rate": 7e-4}


def view(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A crop at 1 to 1/3 size, mirrored outwards where the picture is too small."""
    shrink = 1 if rng.random() < 0.2 else np.exp(rng.uniform(0, np.log(np.clip(min(image.shape[:2]) / 170, 1, 3))))
    height, width = (min(side, round(SIDE_PX * shrink)) for side in image.shape[:2])
    top, left = (rng.integers(spare + 1) for spare in np.subtract(image.shape[:2], (height, width)))
    crop = resized(image[top : top + height, left : left + width], round(height / shrink), round(width / shrink))
    crop = cv2.copyMakeBorder(crop, 0, SIDE_PX, 0, SIDE_PX, cv2.BORDER_REFLECT_101)[:SIDE_PX, :SIDE_PX]
    return np.rot90(crop, rng.integers(4))


def vary(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Other pigments, exposure, contrast and sharpness: from a faded wall to a modern copy."""
    pixels = image[..., rng.permutation(3) if rng.random() < 0.3 else slice(None)].astype(np.float32)
    if rng.random() < 0.6:
        pixels += rng.uniform(0, 1.2) * (pixels - cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 1.5)))
    if rng.random() < 0.6:
        low, high = np.percentile(pixels, (1, 99))
        stretched = ((pixels - low) / max(high - low, 90)).clip(0, 1) ** np.exp(rng.uniform(-0.6, 0.25))
        pixels += rng.uniform(0.4, 1) * (10 + 235 * stretched - pixels)
    return pixels.clip(0, 255).astype(np.uint8)


def build_views(pictures: list[Path], work: Path) -> Path:
    murals = [muraldata.read_image(path) for path in pictures]
    chances = np.sqrt([min(mural.size, 3 * 720**2) for mural in murals])
    paintings = [muraldata.paint(5000 + seed, 384, 384)[0] for seed in range(PAINTINGS)]
    for number in range(VIEWS):
        rng = rng_for("lite view", number)
        mural = murals[rng.choice(len(murals), p=chances / chances.sum())]
        source = paintings[number % PAINTINGS] if rng.random() < SYNTHETIC_SHARE else mural
        write_image(work / "views" / f"{number:04d}.png", vary(rng, view(rng, source)))
    (work / "split.csv").write_text("".join(f"{k:04d},{'val' if k else 'test'}\n" for k in range(9)))
    muraldata.build_lines(work / "views", work / "out", group_by="none", split=work / "split.csv")
    muraldata.augment(work / "out", target=6 * VIEWS, rotation=0, min_span=1, colour=0.15)
    return work / "out"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "checkpoint", "more_pictures", "work", "weights"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("muraldata").setLevel(logging.INFO)

    manifest = Manifest.load(arguments.dataset)
    more = sorted(arguments.more_pictures.iterdir())
    pictures = [manifest.path("images", name) for name in manifest.names_in("train")] + more
    views = build_views(pictures, arguments.work)
    weights = arguments.checkpoint
    for stage in (PIXEL_STAGE, TEXTURE_STAGE):
        weights = muraldata.train(views, model="lite", init_from=weights, **stage).last
    # `evaluate` warns of a leak by the hashes of the photographs, so those replace the views' own.
    seen = Checkpoint.open(arguments.checkpoint).training["trained_on"] + [sha256_of(path)[:12] for path in more]
    last = Checkpoint.open(weights)
    training = last.training | {"trained_on": sorted(seen)}
    save_checkpoint(arguments.weights, {"model": last.part("model")}, last.spec, last.lines, training)


if __name__ == "__main__":
    main()
