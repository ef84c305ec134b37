"""The drawing that guides a model when the picture is damaged."""

import cv2
import numpy as np
import torch

from muraldata.base.devices import map_on_cores
from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import tiles
from muraldata.lines.canny import sketch_of
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings
from muraldata.models.fills import pyramid_fill
from muraldata.models.inpainter import as_batch
from muraldata.restoration.windows import hole_depth, plan_windows

RIM_PX = 2
WHOLE_DRAWING_PIXELS = 12_000_000  # a larger scan is drawn only around its holes
OVERSHOOT_PX = 12  # how far a painter's strokes may run past a hole and still count as inside it


def intact_lines(
    image: np.ndarray, mask: np.ndarray, kind: str, settings: LineSettings, device: str | None
) -> np.ndarray:
    """Lines or a sketch of the intact parts. The holes are first filled smoothly, so that their rims draw nothing."""
    picture, holes = (as_batch([layer], torch.device("cpu")) for layer in (image, mask))
    smooth = pyramid_fill(torch.cat([picture * (1 - holes), 1 - holes], dim=1))
    filled = (255 * smooth[0].permute(1, 2, 0)).round().clamp(0, 255).byte().contiguous().numpy()
    lines = (
        sketch_of(filled, settings.canny)
        if kind == "sketch"
        else extract_lines([filled], settings, load_network(settings, device))[0]
    )
    return lines & ~dilate(mask, RIM_PX)


def _adds_only_the_holes(drawing: np.ndarray, mask: np.ndarray) -> bool:
    elsewhere = ~cv2.dilate(mask.view(np.uint8), np.ones((2 * OVERSHOOT_PX + 1,) * 2, np.uint8)).view(bool)
    return bool(np.count_nonzero(drawing & elsewhere) <= 0.1 * np.count_nonzero(drawing))


def guide_for(
    image: np.ndarray,
    mask: np.ndarray,
    drawing: np.ndarray | None,
    kind: str,
    settings: LineSettings,
    device: str | None,
    jobs: int | None,
) -> tuple[np.ndarray, str]:
    """The layer to show a model whose guide is of this `kind`, and a phrase that says where it came from."""
    if drawing is not None and kind == "sketch":  # Canny's edges are one pixel wide
        from skimage.morphology import skeletonize

        drawing = skeletonize(drawing)
    if drawing is not None and not _adds_only_the_holes(drawing, mask):
        return drawing, "the painter's drawing"
    guide = np.zeros_like(mask)
    if mask.size <= WHOLE_DRAWING_PIXELS:
        parts = [(tile.core, tile.core_in_window, tile.window) for tile in tiles(mask.shape, 1024, 96)]
    else:
        parts = [
            (tile.window, (slice(None), slice(None)), tile.window)
            for tile in plan_windows(hole_depth(mask), mask.shape)
        ]
    drawn = map_on_cores(lambda part: intact_lines(image[part[2]], mask[part[2]], kind, settings, device), parts, jobs)
    for (place, kept, _), lines in zip(parts, drawn, strict=True):
        guide[place] = lines[kept]
    if drawing is None:
        return guide, "extracted from the intact parts"
    return guide | drawing, "the painter's strokes, merged with lines extracted from the intact parts"
