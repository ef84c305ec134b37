"""Bending a placed tracing smoothly onto the intact lines of its picture."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from muraldata.imaging.tiles import Box
from muraldata.lines.matching import agreement, drawing_directions, peak_of, picture_directions
from muraldata.lines.placement import Mapping, Placement

CELL_PX = 16
PATCH_SIGMA_CELLS = 1.0  # a cell is matched together with its neighbours
PULLS = (0.3, 1.0, 3.0, 10.0)  # toward the smooth field, in turn; 1 costs a typical score at the full reach
STAY_WEIGHT = 0.02  # of a typical cell's: where there is no evidence, the tracing stays
PIN_WEIGHT = 3.0
LEAST_CLARITY = 1.0  # a best score that stands out by much less than this is noise


@dataclass(frozen=True)
class Stage:
    side_px: int  # the longer side of the traced area is reduced to at most this
    reach_px: int  # how far a cell may move, at that size
    stiffness: float  # the sigma of the smoothing, as a share of the longer side


STAGES = (Stage(384, 12, 0.12), Stage(512, 8, 0.06), Stage(768, 6, 0.035), Stage(1024, 4, 0.02))


def _scores(picture: np.ndarray, drawing: np.ndarray, reach_px: int) -> np.ndarray:
    """(rows, columns, dy, dx): the agreement around each cell of the drawing, for each shift of it."""
    picture = np.pad(picture, ((reach_px, reach_px), (reach_px, reach_px), (0, 0)))
    cells = (len(drawing) // CELL_PX, drawing.shape[1] // CELL_PX)
    scores = np.zeros((*cells, 2 * reach_px + 1, 2 * reach_px + 1), np.float32)
    window_px = CELL_PX + 2 * reach_px
    for row, column in np.ndindex(cells):
        top, left = row * CELL_PX, column * CELL_PX
        cell = drawing[top : top + CELL_PX, left : left + CELL_PX]
        if cell.any():
            scores[row, column] = agreement(picture[top : top + window_px, left : left + window_px], cell)
    return gaussian_filter(scores, PATCH_SIGMA_CELLS, axes=(0, 1), mode="constant")


def _smooth_shifts(scores: np.ndarray, sigma_cells: float, pinned: np.ndarray) -> np.ndarray:
    """(rows, columns, 2). Each cell takes its best shift near the smooth field, which then follows the cells."""
    reach_px = scores.shape[-1] // 2
    steps = np.arange(-reach_px, reach_px + 1, dtype=np.float32)
    clarity = scores.max(axis=(2, 3)) - scores.mean(axis=(2, 3))
    shifts = np.zeros((*scores.shape[:2], 2), np.float32)
    if not clarity.any():
        return shifts
    typical = max(LEAST_CLARITY, np.average(clarity, weights=clarity))
    weight = (clarity / typical) ** 2
    total = gaussian_filter(weight + STAY_WEIGHT + PIN_WEIGHT * pinned, sigma_cells, mode="constant")
    for pull in PULLS:
        across = (steps - shifts[..., :1]) ** 2  # (rows, columns, dx)
        down = (steps - shifts[..., 1:]) ** 2
        pulled = scores - pull * typical / reach_px**2 * (down[..., None] + across[..., None, :])
        best = np.array([[peak_of(cell) for cell in row] for row in pulled], np.float32)
        shifts = gaussian_filter(best * weight[..., None], sigma_cells, axes=(0, 1), mode="constant") / total[..., None]
    return shifts


def _in_cells(points: np.ndarray, box: Box, factor: int) -> np.ndarray:
    """(2, N) rows and columns."""
    return ((points - (box[1].start, box[0].start)) / (CELL_PX * factor)).T[::-1]


def _undoing(shifts: np.ndarray, box: Box, factor: int) -> Mapping:
    def mapping(points: np.ndarray) -> np.ndarray:
        places = _in_cells(points, box, factor) - 0.5
        moved = [map_coordinates(shifts[..., axis], places, order=1, mode="nearest") for axis in range(2)]
        return points - factor * np.stack(moved, axis=1)

    return mapping


def _whole_cells(area: Box, factor: int) -> Box:
    cell_px = CELL_PX * factor
    rows, columns = (slice(span.start, span.stop + (span.start - span.stop) % cell_px) for span in area)
    return rows, columns


def _traced_area(placement: Placement, tracing: np.ndarray, shape: tuple[int, ...]) -> Box | None:
    """The part of the picture that the tracing covers, which may be a detail of a large scan."""
    step = math.ceil(max(shape[:2]) / STAGES[0].side_px)
    ys, xs = np.mgrid[: shape[0] : step, : shape[1] : step].reshape(2, -1)
    places = placement.to_tracing(np.stack([xs, ys], axis=1).astype(float))
    covered = ((places >= 0) & (places < tracing.shape[::-1])).all(axis=1)
    if not covered.any():
        return None
    return slice(ys[covered].min(), ys[covered].max() + step), slice(xs[covered].min(), xs[covered].max() + step)


def refine(placement: Placement, tracing: np.ndarray, image: np.ndarray, holes: np.ndarray) -> Placement:
    """Move a roughly placed tracing onto the picture's lines, first as a whole and then more and more locally.

    Args:
        placement: From `fit_points`. It may be out by about 3 % of the traced area's longer side.
        tracing: Bool strokes, of any size.
        image: H x W x 3 uint8 RGB.
        holes: H x W bool. Nothing in them is looked at, and the strokes there move with their surroundings.
    """
    area = _traced_area(placement, tracing, image.shape)
    if area is None:
        return placement
    side_px = max(span.stop - span.start for span in area)
    intact = np.logical_not(holes)
    for stage in STAGES:
        factor = math.ceil(side_px / stage.side_px)
        box = _whole_cells(area, factor)
        picture, _ = picture_directions(image, intact, box, factor)
        scores = _scores(picture, drawing_directions(placement.coverage(tracing, box, factor)), stage.reach_px)
        edges = [np.arange(cells + 1) for cells in scores.shape[:2]]
        pinned = np.histogramdd(_in_cells(placement.pins, box, factor).T, bins=edges)[0]
        shifts = _smooth_shifts(scores, stage.stiffness * side_px / (CELL_PX * factor), pinned)
        placement = placement.after(_undoing(shifts, box, factor))
    return placement
