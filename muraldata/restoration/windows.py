"""Where the network has to look: tight windows around the holes, so that its time follows the damage."""

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, Tile, extent, grown

CELL_PX = 8
MAX_CORE_CELLS, MIN_SPLIT_CELLS = 40, 12
NEAR_PX, FAR_PX = 32, 64  # context around thin holes, and around thick ones
CALL_COST_PX = 64**2  # what one more run of the network costs, as an area


def hole_depth(mask: np.ndarray) -> np.ndarray:
    """For each cell: -1 if it is intact, 0 if partly hole, else its distance in cells from any intact pixel."""
    kernel, corner = np.ones((CELL_PX, CELL_PX), np.uint8), (slice(None, None, CELL_PX),) * 2
    touched, solid = (
        np.ascontiguousarray(op(mask.view(np.uint8), kernel, anchor=(0, 0))[corner]) for op in (cv2.dilate, cv2.erode)
    )
    return np.where(touched, np.minimum(cv2.distanceTransform(solid, cv2.DIST_L2, 3), 1e4), -1)


def _cut(occupied: np.ndarray) -> tuple[int, int]:
    """The width of the best gap along an axis, and where to cut: in that gap, or else in the middle."""
    filled, length = np.flatnonzero(occupied), len(occupied)
    gaps = np.diff(filled) - 1
    if not gaps.any():
        return 0, length // 2
    best = int(np.argmax(gaps * np.minimum(filled[1:], length - filled[:-1])))
    return int(gaps[best]), int(filled[best + 1])


def _cover(depth: np.ndarray, top: int, left: int) -> tuple[list[tuple[Box, int]], int]:
    """The cheapest boxes (in cells, each with its margin) found by cutting in two, and their area in pixels."""
    holes = depth >= 0
    if not holes.any():
        return [], 0
    occupied = [holes.max(axis=1), holes.max(axis=0)]
    (r0, r1), (c0, c1) = ((int(line.argmax()), len(line) - int(line[::-1].argmax())) for line in occupied)
    depth, top, left, occupied = depth[r0:r1, c0:c1], top + r0, left + c0, [occupied[0][r0:r1], occupied[1][c0:c1]]
    margin = FAR_PX if depth.max() > 2.5 else NEAR_PX
    whole = [((slice(top, top + r1 - r0), slice(left, left + c1 - c0)), margin)]
    cost = ((r1 - r0) * CELL_PX + 2 * margin) * ((c1 - c0) * CELL_PX + 2 * margin) + CALL_COST_PX
    if max(depth.shape) < MIN_SPLIT_CELLS:
        return whole, cost
    too_large, cuts = max(depth.shape) > MAX_CORE_CELLS, [_cut(line) for line in occupied]
    axis = max((0, 1), key=lambda k: (cuts[k][0], depth.shape[k]))
    at = cuts[axis][1]
    first, second = np.split(depth, [at], axis)
    (a, cost_a), (b, cost_b) = _cover(first, top, left), _cover(second, top + at * (axis == 0), left + at * (axis == 1))
    return (a + b, cost_a + cost_b) if too_large or cost_a + cost_b < cost else (whole, cost)


def plan_windows(depth: np.ndarray, shape: tuple[int, ...]) -> list[Tile]:
    """Tiles whose cores cover every cell with a depth of 0 or more."""
    tiles = []
    for cells, margin in _cover(depth, 0, 0)[0]:
        rows, columns = (slice(span.start * CELL_PX, span.stop * CELL_PX) for span in cells)
        core = grown((rows, columns), 0, shape)
        window = grown(core, margin, shape)
        # Real context is better than the padding that the network would add.
        rows, columns = (slice(s.start, s.stop + -n % 16) for s, n in zip(window, extent(window), strict=True))
        tiles.append(Tile(core, grown((rows, columns), 0, shape)))
    return tiles
