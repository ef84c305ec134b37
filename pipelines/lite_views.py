"""The bundled restorer's training set: many varied views of murals and other paintings, and masks with thick holes.

Each view is varied before its lines are drawn, so that picture and lines are as crisp as those of a user's scan.
"""

from pathlib import Path

import cv2
import numpy as np

import muraldata
from muraldata.base.seeds import rng_for
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import resized
from muraldata.masks.generate import KINDS

SIDE_PX = 256
VIEWS, SAMPLES_A_VIEW, HELD_OUT_VIEWS = 6000, 3, 9
PAINTINGS = 40
FLAT_SHARE, SYNTHETIC_SHARE = 0.01, 0.03
LARGEST_COUNTED_PX = 800  # a picture's chance grows with its area, up to this side
AREA_EXPONENT = 0.7
MAX_SHRINK, LEAST_SHRUNK_PX = 3, 128

# The chance of each variation.
UNSHRUNK, TURNED, RECOLOURED, STRETCHED, SHARPENED, GRAINY = 0.15, 0.6, 0.25, 0.65, 0.75, 0.55
SHARPENING_AMOUNTS, SHARPENING_SIGMAS_PX = (0.2, 2.2), (0.6, 1.6)
GRAIN_LEVELS, GRAIN_SIGMAS_PX = (1.0, 13.0), (0.3, 0.9)
GAMMAS = (0.55, 1.25)
LEAST_RANGE = 90  # in levels; a duller view is not stretched all the way
EXPOSURES, WARMTHS, TINT_STD = (0.65, 1.0), (-0.12, 0.28), 0.05

MASKS = 2500
MASK_KINDS = {"strokes": 0.45, "losses": 0.3, "cracks": 0.125, "flaking": 0.125}
HOLE_SHARES = (0.15, 0.58)
MAX_MASK_ZOOM = 2.2  # thin holes are easy, and teach little


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def crop_of(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A crop at 1 to 1 / MAX_SHRINK of the size, mirrored outwards where the picture is too small."""
    most_shrink = np.clip(min(image.shape[:2]) / LEAST_SHRUNK_PX, 1, MAX_SHRINK)
    shrink = 1 if rng.random() < UNSHRUNK else _log_uniform(rng, 1, most_shrink)
    height, width = (min(side, round(SIDE_PX * shrink)) for side in image.shape[:2])
    top, left = (rng.integers(spare + 1) for spare in np.subtract(image.shape[:2], (height, width)))
    crop = resized(image[top : top + height, left : left + width], round(height / shrink), round(width / shrink))
    crop = cv2.copyMakeBorder(crop, 0, SIDE_PX, 0, SIDE_PX, cv2.BORDER_REFLECT_101)[:SIDE_PX, :SIDE_PX]
    return np.rot90(crop, rng.integers(4)) if rng.random() < TURNED else crop


def varied(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Other pigments, exposure, contrast, sharpness and grain: from a faded wall to a modern copy."""
    pixels = image.astype(np.float32)
    if rng.random() < RECOLOURED:
        pixels = pixels[..., rng.permutation(3)]
    if rng.random() < STRETCHED:
        low, high = np.percentile(pixels[::4, ::4], (1, 99))
        stretched = ((pixels - low) / max(high - low, LEAST_RANGE)).clip(0, 1) ** _log_uniform(rng, *GAMMAS)
        pixels += rng.uniform(0.4, 1) * (10 + 235 * stretched - pixels)
    if rng.random() < SHARPENED:
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*SHARPENING_SIGMAS_PX))
        pixels += rng.uniform(*SHARPENING_AMOUNTS) * (pixels - blurred)
    if rng.random() < GRAINY:
        across, down = rng.uniform(*GRAIN_SIGMAS_PX, 2)
        noise = cv2.GaussianBlur(rng.standard_normal(image.shape[:2], np.float32), (0, 0), across, sigmaY=down)
        pixels += rng.uniform(*GRAIN_LEVELS) * (noise / noise.std())[..., None]
    return pixels.clip(0, 255).astype(np.uint8)


def in_other_light(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Darker, and with a cast. Otherwise the model guesses a neutral grey, even on a yellowed wall."""
    gains = np.exp(rng.uniform(*WARMTHS) * np.array([1, 0.4, -1]) + rng.normal(0, TINT_STD, 3))
    return cv2.transform(image, np.diag(rng.uniform(*EXPOSURES) * gains / gains.max()))


def write_views(pictures: list[Path], folder: Path) -> None:
    murals = [muraldata.read_image(path) for path in pictures]
    chances = np.array([min(mural[..., 0].size, LARGEST_COUNTED_PX**2) for mural in murals]) ** AREA_EXPONENT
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
        write_image(folder / f"{number:04d}.png", np.ascontiguousarray(view))


def write_masks(folder: Path) -> None:
    least, most = HOLE_SHARES
    for number in range(MASKS):
        rng = rng_for("lite mask", number)
        generate = KINDS[rng.choice(list(MASK_KINDS), p=list(MASK_KINDS.values()))]
        mask = np.zeros((SIDE_PX, SIDE_PX), bool)
        while not least < mask.mean() < most:
            side_px = round(SIDE_PX * rng.uniform(1, MAX_MASK_ZOOM))
            margin = (side_px - SIDE_PX) // 2
            mask = generate(rng, side_px, rng.uniform(least, most))[margin:, margin:][:SIDE_PX, :SIDE_PX]
        write_image(folder / f"{number:04d}.png", mask.astype(np.uint8) * 255)


def build_views(pictures: list[Path], work: Path) -> Path:
    """The dataset's folder."""
    write_views(pictures, work / "views")
    write_masks(work / "masks")
    (work / "split.csv").write_text("".join(f"{k:04d},{'val' if k else 'test'}\n" for k in range(HELD_OUT_VIEWS)))
    muraldata.build_lines(work / "views", work / "out", group_by="none", split=work / "split.csv")
    muraldata.augment(work / "out", target=SAMPLES_A_VIEW * VIEWS, rotation=0, min_span=1, colour=0.15)
    muraldata.build_masks(work / "out", from_dir=work / "masks")
    return work / "out"
