"""Lines where no painter has drawn: those of the intact parts, and a model's guess at those in the holes."""

from dataclasses import replace

import numpy as np
import torch

from muraldata.imaging.layers import resized_strokes
from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, Tile, extent, tiles
from muraldata.lines.canny import sketch_of
from muraldata.lines.extract import LineNetwork, extract_lines_here
from muraldata.lines.settings import LineSettings
from muraldata.models.fills import pyramid_fill
from muraldata.models.inpainter import Inpainter, as_batch
from muraldata.restoration.levels import Level
from muraldata.restoration.rims import RIM_PX, with_stained_rims
from muraldata.restoration.threads import Workers
from muraldata.restoration.windows import TILE_PX, Grid, Window, plan_windows

WHOLE_DRAWING_PIXELS = 12_000_000  # a larger scan is drawn only around its holes
DRAWING_WINDOW_PX, DRAWING_MARGIN_PX = 640, 48
DRAFT_THRESHOLD, DRAFT_MIN_SPECK = 0.15, 10  # an edge that a fill continues is softer than a painted one


def _smoothly_filled(picture: np.ndarray, holes: np.ndarray) -> np.ndarray:
    if not holes.any():
        return picture
    colours = as_batch([picture], torch.device("cpu"))
    known = as_batch([~holes], torch.device("cpu"))
    filled = pyramid_fill(torch.cat([colours * known, known], dim=1))[0]  # (3, H, W)
    return (255 * filled.permute(1, 2, 0)).round().clamp(0, 255).byte().contiguous().numpy()


def _with_rims_hidden(level: Level, boxes: list[Box]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The picture in each box, and its holes with their stained rims."""
    pictures = [level.picture(box) for box in boxes]
    return pictures, list(map(with_stained_rims, pictures, map(level.holes, boxes)))


def _parts(level: Level) -> list[Tile]:
    if level.mask.size <= WHOLE_DRAWING_PIXELS:
        return tiles(level.shape, DRAWING_WINDOW_PX, DRAWING_MARGIN_PX)
    windows = plan_windows(level, Grid(level.shape, TILE_PX), [level.whole])
    return [Tile(window.context, window.context) for window in windows]


def _at_full_size(lines: np.ndarray, level: Level) -> np.ndarray:
    if level.factor == 1:
        return lines
    height, width = level.mask.shape
    enlarged = resized_strokes(lines, len(lines) * level.factor, lines.shape[1] * level.factor)
    return enlarged[:height, :width]


def intact_lines(level: Level, settings: LineSettings, network: LineNetwork | None, workers: Workers) -> np.ndarray:
    """(H, W) bool at the picture's full size, drawn at the level's. With no network, it is Canny's sketch."""

    def draw(parts: list[Tile]) -> list[np.ndarray]:
        pictures, holes = _with_rims_hidden(level, [part.window for part in parts])
        pictures = list(map(_smoothly_filled, pictures, holes))  # so that the rims draw nothing
        if network:
            drawings = extract_lines_here(pictures, settings, network)
        else:
            drawings = [sketch_of(picture, settings.canny) for picture in pictures]
        return [drawing & ~dilate(hidden, RIM_PX) for drawing, hidden in zip(drawings, holes, strict=True)]

    parts = _parts(level)
    lines = np.zeros(level.shape, bool)
    for part, drawn in zip(parts, workers.in_batches(draw, parts, [extent(p.window) for p in parts]), strict=True):
        lines[part.core] |= drawn[part.core_in_window]
    return _at_full_size(lines, level) & (level.mask == 0)


def guessed_lines(
    level: Level, model: Inpainter, settings: LineSettings, network: LineNetwork, workers: Workers
) -> np.ndarray:
    """(H, W) bool at the picture's full size: the lines of the model's smooth fill, in the holes and on their rims."""
    settings = replace(settings, threshold=DRAFT_THRESHOLD, min_speck=DRAFT_MIN_SPECK)

    def guess(windows: list[Window]) -> list[np.ndarray]:
        pictures, holes = _with_rims_hidden(level, [window.context for window in windows])
        filled = model.inpaint(pictures, holes, [level.lines(window.context) for window in windows], smooth=True)
        drawings = extract_lines_here(list(filled), settings, network)
        return [drawing & dilate(hidden, RIM_PX) for drawing, hidden in zip(drawings, holes, strict=True)]

    windows = plan_windows(level, Grid(level.shape, TILE_PX), [level.whole])
    guesses = workers.in_batches(guess, windows, [window.shape for window in windows])
    lines = np.zeros(level.shape, bool)
    for window, strokes in zip(windows, guesses, strict=True):
        lines[window.reach] |= strokes[window.reach_in_context]
    return _at_full_size(lines, level)
