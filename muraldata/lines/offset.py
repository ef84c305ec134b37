"""Finding the small turn and shift by which a whole drawing misses its picture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from muraldata.lines.matching import agreement, drawing_directions, peak_of, picture_directions
from muraldata.lines.placement import Placement, fit_similarity, similarity

COARSE_SIDE_PX = 512  # the drawn area is first reduced to this
LEVEL_RATIO = 3
PATCH_PX = 40
CELL_PX = 26  # at most one patch has its centre in each
COARSE_PATCHES, FINE_PATCHES = 64, 160
SAMPLE_PX = 2048  # strokes are looked for on about this many rows and columns
REACH_SHARE = 0.05  # of the drawn area's longer side
LEAST_REACH_PX = 16
FINE_REACH_PX = 5
SCALE_STEPS, TURN_STEPS = 5, 21

# What it takes to move a drawing. Lengths are in reduced pixels.
AGREEING_SIGMAS = 1.5  # above the mean of a patch's scores
MIN_PATCHES = 12
MIN_AGREEING_SHARE = 0.65  # unrelated drawings reach about 0.5, and freehand tracings 0.75
MIN_SHIFT_PX = 1.25
MAX_UNMOVED_FIT = 0.9  # as a share of the moved drawing's
MIN_FINER_FIT = 0.6  # of the coarser level's; below it, the painted strokes are too wide to match at this size


@dataclass(frozen=True)
class Offset:
    matrix: np.ndarray  # (2, 3), from a point of the picture to its place in the drawing
    largest_px: float  # the farthest that a stroke on intact paint is from its place

    @property
    def degrees(self) -> float:
        """By which the drawing is turned clockwise."""
        return math.degrees(math.atan2(self.matrix[1, 0], self.matrix[0, 0]))

    def corrected(self, drawing: np.ndarray) -> np.ndarray:
        return Placement(similarity(self.matrix)).apply(drawing, drawing.shape)


class _Patches:
    """Squares of the picture at one reduction, against which the drawing is tried."""

    def __init__(self, image: np.ndarray, intact: np.ndarray, centres: np.ndarray, factor: int, reach_px: int) -> None:
        self.centres = centres  # (N, 2)
        self.factor = factor
        self.reach_px = reach_px
        self._pictures = []
        self._weights = []
        inner = slice(reach_px, reach_px + PATCH_PX)
        for centre in centres:
            directions, weight = picture_directions(image, intact, self._box(centre, reach_px), factor)
            self._pictures.append(directions)
            self._weights.append(weight[inner, inner])

    def _box(self, centre: np.ndarray, margin_px: int = 0) -> tuple[slice, slice]:
        x, y = centre
        half_px = (PATCH_PX // 2 + margin_px) * self.factor
        return slice(y - half_px, y + half_px), slice(x - half_px, x + half_px)

    def scores(self, drawing: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """(N, dy, dx): each patch's agreement for each further shift of the drawing, in units of the drawing's own."""
        placement = Placement(similarity(matrix))
        drawn = [
            drawing_directions(placement.coverage(drawing, self._box(centre), self.factor), weight)
            for centre, weight in zip(self.centres, self._weights, strict=True)
        ]
        scores = np.stack([agreement(*pair) for pair in zip(self._pictures, drawn, strict=True)])
        return scores / max(float(np.square(drawn).sum()), 1)

    def fit(self, drawing: np.ndarray, matrix: np.ndarray) -> float:
        return float(self.scores(drawing, matrix)[:, self.reach_px, self.reach_px].sum())

    def shifts(self, of_all: complex, of_outermost: complex) -> np.ndarray:
        """(N, 2): each patch's shift when all move together, and also spread (real) and turn (imaginary)."""
        arms = (self.centres - self.centres.mean(axis=0)) @ (1, 1j)
        shifts = of_all + of_outermost * arms / np.abs(arms).max()
        return np.stack([shifts.real, shifts.imag], axis=1)

    def shifted(self, matrix: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """`matrix`, once each patch of the drawing has been shifted by these reduced pixels."""
        return fit_similarity(self.centres + self.factor * shifts, similarity(matrix)(self.centres))


def _patch_centres(strokes: np.ndarray, factor: int, most: int) -> np.ndarray:
    """(N, 2) points on strokes, each from another cell, and spread over all of them."""
    cell_px = CELL_PX * factor
    cells = strokes // cell_px
    numbers = cells[:, 1] * (cells[:, 0].max() + 1) + cells[:, 0]
    from_middle = np.abs(strokes % cell_px - cell_px / 2).max(axis=1)
    order = np.lexsort((from_middle, numbers))
    centres = strokes[order[np.unique(numbers[order], return_index=True)[1]]]
    return centres[np.linspace(0, len(centres) - 1, min(len(centres), most)).astype(int)]


def _most_agree(scores: np.ndarray, places: np.ndarray) -> bool:
    """Whether most patches score well at their `places`, (N, 2). Some matrix is best even for unrelated lines."""
    xs, ys = np.rint(places).astype(int).clip(0, scores.shape[1] - 1).T
    spreads = scores.std(axis=(1, 2))
    agrees = scores[np.arange(len(scores)), ys, xs] > scores.mean(axis=(1, 2)) + AGREEING_SIGMAS * spreads
    return bool(agrees.sum() >= max(MIN_PATCHES, MIN_AGREEING_SHARE * np.count_nonzero(spreads)))


def _best_of_all(patches: _Patches, drawing: np.ndarray) -> np.ndarray | None:
    """The matrix with the best sum of all patches' scores, if it stands out from those that fit by chance."""
    scores = patches.scores(drawing, np.eye(2, 3))  # (N, D, D)
    reach_px = patches.reach_px
    padded = np.pad(scores, ((0, 0), (reach_px, reach_px), (reach_px, reach_px)))
    windows = sliding_window_view(padded, scores.shape[1:], axis=(1, 2))  # (N, D, D, D, D)

    # How far the outermost patch moves outwards (real) and sideways (imaginary), in steps of a pixel or two.
    outwards = np.linspace(-1, 1, SCALE_STEPS) * reach_px / 4
    sideways = np.linspace(-1, 1, TURN_STEPS) * reach_px * 3 / 4
    changes = (outwards[:, None] + 1j * sideways).ravel()
    sums = []
    for change in changes:
        xs, ys = np.rint(patches.shifts(0, change) + reach_px).astype(int).T
        sums.append(windows[np.arange(len(scores)), ys, xs].sum(axis=0))
    best = int(np.argmax(np.max(sums, axis=(1, 2))))
    shifts = patches.shifts(complex(*peak_of(sums[best])), changes[best])
    return patches.shifted(np.eye(2, 3), shifts) if _most_agree(scores, shifts + reach_px) else None


def _polished(patches: _Patches, drawing: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearby matrix with the best sum of all patches' scores, and that sum."""
    from scipy.ndimage import map_coordinates, spline_filter
    from scipy.optimize import minimize

    splines = spline_filter(patches.scores(drawing, matrix))

    def shifts_for(change: np.ndarray) -> np.ndarray:
        return patches.shifts(complex(*change[:2]), complex(*change[2:]))

    def misfit(change: np.ndarray) -> float:
        xs, ys = (shifts_for(change) + patches.reach_px).T
        return -map_coordinates(splines, [np.arange(len(xs)), ys, xs], prefilter=False).sum()

    best = minimize(misfit, np.zeros(4), method="BFGS")
    return patches.shifted(matrix, shifts_for(best.x)), -best.fun


def _largest_shift(matrix: np.ndarray, points: np.ndarray) -> float:
    return float(np.linalg.norm(similarity(matrix)(points) - points, axis=1).max())


def find_offset(drawing: np.ndarray, image: np.ndarray, holes: np.ndarray) -> Offset | None:
    """None if the drawing fits as it is, or if too little of it follows the intact paint to tell.

    Only small patches are compared, first reduced and then finer, so a large scan takes little longer.

    Args:
        drawing: H x W bool. It may be out by about 5 % of the drawn area's longer side.
        image: H x W x 3 uint8 RGB.
        holes: H x W bool. Nothing in them is looked at.
    """
    step = 1 + max(drawing.shape) // SAMPLE_PX
    strokes = step * np.argwhere(drawing[::step, ::step] & ~holes[::step, ::step])[:, ::-1]  # (N, 2) x and y
    if not len(strokes):
        return None
    side_px = int(np.ptp(strokes, axis=0).max()) + 1
    factor = math.ceil(side_px / COARSE_SIDE_PX)
    centres = _patch_centres(strokes, factor, COARSE_PATCHES)
    if len(centres) < MIN_PATCHES:
        return None
    intact = ~holes
    patches = _Patches(image, intact, centres, factor, max(LEAST_REACH_PX, int(REACH_SHARE * side_px / factor)))
    matrix = _best_of_all(patches, drawing)
    if matrix is None or _largest_shift(matrix, strokes) < MIN_SHIFT_PX:
        return None

    patches = _Patches(image, intact, _patch_centres(strokes, factor, FINE_PATCHES), factor, FINE_REACH_PX)
    matrix, fit = _polished(patches, drawing, matrix)
    while patches.factor > 1:
        finer = _Patches(image, intact, patches.centres, math.ceil(patches.factor / LEVEL_RATIO), FINE_REACH_PX)
        finer_matrix, finer_fit = _polished(finer, drawing, matrix)
        if finer_fit < MIN_FINER_FIT * fit:
            break
        patches = finer
        matrix = finer_matrix
        fit = finer_fit

    largest_px = _largest_shift(matrix, strokes)
    if largest_px < MIN_SHIFT_PX * patches.factor or patches.fit(drawing, np.eye(2, 3)) > MAX_UNMOVED_FIT * fit:
        return None
    return Offset(matrix, largest_px)
