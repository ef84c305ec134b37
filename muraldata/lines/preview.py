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

PICTURES, CROP_PX = 5, 384


def write_preview(pictures: list[Path], path: Path, settings: LineSettings, device: str | None) -> Path:
    """Shows the middle of each picture pixel for pixel, since a shrunken drawing hides what a threshold does."""
    network = load_network(settings, device)
    variants = [dataclasses.replace(settings, threshold=t) for t in sorted({0.15, 0.3, 0.7, settings.threshold})]
    rows = []
    for index in np.unique(np.linspace(0, len(pictures) - 1, PICTURES).astype(int)):
        try:
            image = read_image(pictures[index])
        except PictureError as error:
            log.warning("%s", error)
            continue
        top, left = (max(0, (side - CROP_PX) // 2) for side in image.shape[:2])
        crop = image[top : top + CROP_PX, left : left + CROP_PX].copy()
        drawings = [~extract_lines([crop], variant, network)[0] for variant in variants]
        rows.append([crop, *drawings, ~sketch_of(crop, settings.canny)])
    if not rows:
        raise PictureError(pictures[0], "none of the pictures chosen for the preview can be read")
    canny = f"Canny {settings.canny_low:g} / {settings.canny_high:g}"
    write_image(path, sheet(rows, ["picture", *(f"--threshold {v.threshold:g}" for v in variants), canny], CROP_PX))
    return path
