"""A sheet that compares thresholds on a few pictures, before a long run."""

import dataclasses
from pathlib import Path

import numpy as np

from muraldata.base.messages import log
from muraldata.imaging.files import PictureError, read_image, write_image
from muraldata.imaging.sheets import sheet
from muraldata.lines.canny import sketch_of
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings

PICTURES = 5
CROP_PX = 384
THRESHOLDS = (0.15, 0.3, 0.7)  # shown beside the chosen one


def _centre_crop(image: np.ndarray) -> np.ndarray:
    top = max(0, (image.shape[0] - CROP_PX) // 2)
    left = max(0, (image.shape[1] - CROP_PX) // 2)
    return image[top : top + CROP_PX, left : left + CROP_PX].copy()


def write_preview(pictures: list[Path], path: Path, settings: LineSettings, device: str | None) -> Path:
    """Shows the middle of each picture pixel for pixel, since a shrunken drawing hides what a threshold does."""
    network = load_network(settings, device)
    thresholds = sorted({*THRESHOLDS, settings.threshold})
    variants = [dataclasses.replace(settings, threshold=threshold) for threshold in thresholds]
    rows = []
    for index in np.unique(np.linspace(0, len(pictures) - 1, PICTURES).astype(int)):
        try:
            crop = _centre_crop(read_image(pictures[index]))
        except PictureError as error:
            log.warning("%s", error)
            continue
        drawings = [~extract_lines([crop], variant, network)[0] for variant in variants]
        rows.append([crop, *drawings, ~sketch_of(crop, settings.canny)])
    if not rows:
        raise PictureError(pictures[0], "none of the pictures chosen for the preview can be read")
    headings = [
        "picture",
        *(f"--threshold {threshold:g}" for threshold in thresholds),
        f"Canny {settings.canny_low:g} / {settings.canny_high:g}",
    ]
    write_image(path, sheet(rows, headings, CROP_PX))
    return path
