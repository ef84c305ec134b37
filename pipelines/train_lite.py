"""Train the bundled restorer: go on from a lite checkpoint, on many varied views of murals and other paintings.

    python pipelines/train_lite.py DATASET CHECKPOINT WORK muraldata/weights/lite.safetensors MORE_PICTURES...

DATASET comes from cpu-dataset.toml, and only its training sources are used. MORE_PICTURES are folders.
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
from muraldata.imaging.folders import list_pictures
from muraldata.imaging.layers import resized
from muraldata.models.checkpoints import Checkpoint, save_checkpoint
from muraldata.models.registry import build_model, model_spec

SIDE_PX = 256
VIEWS, SAMPLES_A_VIEW, HELD_OUT_VIEWS = 4200, 5, 9
PAINTINGS = 40
FLAT_SHARE, SYNTHETIC_SHARE, GRAINY_SHARE = 0.02, 0.05, 0.2
LARGEST_COUNTED_PX = 900  # a picture's chance grows with its side, up to this
PIXEL_STAGE = {"steps": 2800, "batch_size": 16, "learning_rate": 1.2e-3, "perceptual": "none"}
TEXTURE_STAGE = {"steps": 2300, "batch_size": 4, "learning_rate": 3e-4, "one_stage": True}


def crop_of(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A turned crop at 1 to 1/3 size, mirrored outwards where the picture is too small."""
    most_shrink = np.clip(min(image.shape[:2]) / 170, 1, 3)
    shrink = 1 if rng.random() < 0.2 else np.exp(rng.uniform(0, np.log(most_shrink)))
    height, width = (min(side, round(SIDE_PX * shrink)) for side in image.shape[:2])
    top, left = (rng.integers(spare + 1) for spare in np.subtract(image.shape[:2], (height, width)))
    crop = resized(image[top : top + height, left : left + width], round(height / shrink), round(width / shrink))
    crop = cv2.copyMakeBorder(crop, 0, SIDE_PX, 0, SIDE_PX, cv2.BORDER_REFLECT_101)[:SIDE_PX, :SIDE_PX]
    return np.rot90(crop, rng.integers(4))


def varied(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Other pigments, exposure, contrast and sharpness: from a faded wall to a modern copy."""
    pixels = image.astype(np.float32)
    if rng.random() < 0.3:
        pixels = pixels[..., rng.permutation(3)]
    if rng.random() < 0.6:
        pixels += rng.uniform(0, 1.2) * (pixels - cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 1.5)))
    if rng.random() < 0.6:
        low, high = np.percentile(pixels, (1, 99))
        stretched = ((pixels - low) / max(high - low, 90)).clip(0, 1) ** np.exp(rng.uniform(-0.6, 0.25))
        pixels += rng.uniform(0.4, 1) * (10 + 235 * stretched - pixels)
    return pixels.clip(0, 255).astype(np.uint8)


def with_grain(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal(image.shape[:2], np.float32), (0, 0), rng.uniform(0.3, 0.9))
    return (image + rng.uniform(1, 7) * (noise / noise.std())[..., None]).clip(0, 255).astype(np.uint8)


def build_views(pictures: list[Path], work: Path) -> Path:
    murals = [muraldata.read_image(path) for path in pictures]
    chances = np.sqrt([min(mural.size, 3 * LARGEST_COUNTED_PX**2) for mural in murals])
    paintings = [muraldata.paint(5000 + seed, 384, 384)[0] for seed in range(PAINTINGS)]
    for number in range(VIEWS):
        rng = rng_for("lite view", number)
        kind = rng.random()
        if kind < FLAT_SHARE:
            view = np.full((SIDE_PX, SIDE_PX, 3), rng.integers(256, size=3), np.uint8)
        elif kind < FLAT_SHARE + SYNTHETIC_SHARE:
            view = varied(rng, crop_of(rng, paintings[number % PAINTINGS]))
        else:
            view = varied(rng, crop_of(rng, murals[rng.choice(len(murals), p=chances / chances.sum())]))
        if rng.random() < GRAINY_SHARE:
            view = with_grain(rng, view)
        write_image(work / "views" / f"{number:04d}.png", np.ascontiguousarray(view))

    (work / "split.csv").write_text("".join(f"{k:04d},{'val' if k else 'test'}\n" for k in range(HELD_OUT_VIEWS)))
    muraldata.build_lines(work / "views", work / "out", group_by="none", split=work / "split.csv")
    muraldata.augment(work / "out", target=SAMPLES_A_VIEW * VIEWS, rotation=0, min_span=1, colour=0.15)
    muraldata.build_masks(work / "out", per_bucket=1000)
    return work / "out"


def with_all_parts(start: Checkpoint, path: Path) -> Path:
    """The checkpoint as a lite of today's config. The parts that it lacks start untrained."""
    model = build_model(model_spec("lite"))
    model.load_state_dict(start.part("model"), strict=False)
    save_checkpoint(path, {"model": model.state_dict()}, model_spec("lite"), start.lines, start.training)
    return path


def bundle(last: Checkpoint, start: Checkpoint, manifest: Manifest, more: list[Path], path: Path) -> None:
    """`evaluate` warns of a leak by the hashes of the photographs, so those replace the views' own."""
    seen = {*start.training["trained_on"], *(sha256_of(picture)[:12] for picture in more)}
    for name in manifest.names_in("train"):
        seen |= manifest.sources[name].identities
    training = last.training | {"trained_on": sorted(seen), "settings": {}}
    save_checkpoint(path, {"model": last.part("model")}, model_spec("lite"), last.lines, training)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "checkpoint", "work", "weights"):
        parser.add_argument(name, type=Path)
    parser.add_argument("more_pictures", type=Path, nargs="*")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("muraldata").setLevel(logging.INFO)

    manifest = Manifest.load(arguments.dataset)
    more = [folder / file for folder in arguments.more_pictures for file in list_pictures(folder)]
    views = build_views([manifest.path("images", name) for name in manifest.names_in("train")] + more, arguments.work)
    start = Checkpoint.open(arguments.checkpoint)
    weights = with_all_parts(start, arguments.work / "start.safetensors")
    for stage in (PIXEL_STAGE, TEXTURE_STAGE):
        weights = muraldata.train(views, model="lite", init_from=weights, **stage).last
    bundle(Checkpoint.open(weights), start, manifest, more, arguments.weights)


if __name__ == "__main__":
    main()
