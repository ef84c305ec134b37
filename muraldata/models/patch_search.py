"""Finds an intact place that looks like each cell of a hole, so that its texture can be copied.

This is PatchMatch (Barnes et al. 2009) on a grid of cells, with all cells updated at once. Neighbours are rewarded
for copying side by side, and a source costs more each time that it is used, so that none is stamped over a whole hole.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
import torch

TAPS = 5  # a patch is compared at this many points along each side
ROUNDS = 5
MAX_FIRST_GUESSES = 1500  # sources with which every cell is compared at the start
FINE_STEP_PX, COARSE_STEP_PX = 2, 10  # of the random search around the best source so far
UPDATED_SHARE = 0.75  # if all cells moved in a round, neighbours would swap their offsets for ever
SOURCE_RIM_PX = 5  # a source should be intact this much wider than the cell
DAMAGE_COST = 20.0  # a source that is 5 % hole costs twice as much
LEAST_COST = 1e-4  # differences of a few levels are noise, among which coherence and reuse decide
_NEIGHBOURS = ((0, 1), (1, 0), (0, -1), (-1, 0))


@dataclass(frozen=True)
class Search:
    cell_px: int  # one source is found for each cell
    tap_px: int  # distance between the compared points
    coherence: float  # factor on the cost, for each neighbour with the same offset
    reuse_cost: float  # relative, for each other cell that copies the same place


def copy_from(layer: np.ndarray, places: np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """The nearest pixel of `layer` to each of the `places` (H, W, 2), which are x and y."""
    return cv2.remap(layer, places, None, cv2.INTER_NEAREST, borderMode=border)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Offsets:
    """From each cell to its source."""

    cells: np.ndarray  # (rows, columns, 2) float32, as x and y
    cell_px: int

    def enlarged(self, factor: int) -> "Offsets":
        return Offsets(self.cells * factor, self.cell_px * factor)

    def sources(self, shape: tuple[int, ...], shift: np.ndarray) -> np.ndarray:
        """(H, W, 2): the x and y of each pixel's source. `shift` (for all pixels or for each) moves cell borders."""
        pixels = cv2.merge(np.meshgrid(np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32)))
        cells = (pixels + (shift + 0.5)) / self.cell_px - 0.5
        return pixels + copy_from(self.cells, cells, cv2.BORDER_REPLICATE)

    def copy_blended(self, layer: np.ndarray) -> np.ndarray:
        """The mean of four overlapping copies of `layer` (H, W, C), which keeps what they agree on."""
        reach = self.cell_px / 3
        total = np.zeros_like(layer)
        for right, down in itertools.product((-reach, reach), repeat=2):
            shift = np.tile(np.array([right, down], np.float32), (layer.shape[1], 1))  # a whole row broadcasts faster
            total += copy_from(layer, self.sources(layer.shape, shift))
        return total / 4

    def ragged_borders(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """A `shift` for `sources` that hides the grid. Unlike blending, it leaves the texture its full contrast."""
        pitch, reach = self.cell_px // 2, 5 / 12 * self.cell_px
        knots = rng.uniform(-reach, reach, (shape[0] // pitch + 1, shape[1] // pitch + 1, 2))
        return cv2.resize(knots.astype(np.float32), (shape[1], shape[0]))


class _Patches:
    """The compared points around any pixel of a guide."""

    def __init__(self, guide: np.ndarray, tap_px: int) -> None:
        reach = TAPS // 2 * tap_px
        padded = cv2.copyMakeBorder(guide, reach, reach, reach, reach, cv2.BORDER_REFLECT)
        self._width = padded.shape[1]
        self._pixels = padded.reshape(-1, guide.shape[2])
        steps = np.arange(TAPS) * tap_px
        self._taps = (steps[:, None] * self._width + steps).ravel()

    def at(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) rows and columns to (..., TAPS * TAPS * C)."""
        corners = places[..., 0] * self._width + places[..., 1]
        return self._pixels.take(corners[..., None] + self._taps, axis=0).reshape(*corners.shape, -1)


def _damage_around(hole: np.ndarray, cell_px: int) -> np.ndarray:
    """(H, W): the hole's share of the source at each pixel. What lies outside the picture counts as hole."""
    padded = np.pad(hole, cell_px, constant_values=True).astype(np.float32)
    side = cell_px + SOURCE_RIM_PX
    return cv2.blur(padded, (side, side))[cell_px:-cell_px, cell_px:-cell_px]


def _neighbours(wanted: np.ndarray) -> np.ndarray:
    """(N, 4): for each wanted cell the numbers of its neighbours, or its own where there is none."""
    rows, columns = np.nonzero(wanted)
    own = np.arange(len(rows))
    numbers = np.full(np.add(wanted.shape, 2), -1)
    numbers[rows + 1, columns + 1] = own
    found = np.stack([numbers[rows + 1 + down, columns + 1 + right] for down, right in _NEIGHBOURS], axis=1)
    return np.where(found < 0, own[:, None], found)


def _nearest(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    # PyTorch multiplies, because the threads of NumPy's BLAS would compete with the network's.
    queries_t, keys_t = torch.from_numpy(queries), torch.from_numpy(keys)
    with torch.autocast("cpu", enabled=False):
        distances = torch.addmm(keys_t.square().sum(dim=1), queries_t, keys_t.T, alpha=-2)
    return distances.numpy().argmin(axis=1)


def find_offsets(guide: np.ndarray, hole: np.ndarray, search: Search, rng: np.random.Generator) -> Offsets:
    """Match the cells in and beside the holes.

    Args:
        guide: (H, W, C) float32, what is compared. It has to be defined inside the holes too.
        hole: (H, W) bool.
        search: The size of the cells, and the costs.
        rng: The source of every random choice.
    """
    cell_px = search.cell_px
    last_pixel = np.subtract(hole.shape, 1)
    middles = [np.minimum(np.arange(0, side, cell_px) + cell_px // 2, side - 1) for side in hole.shape]
    near_hole = cv2.dilate(hole.view(np.uint8), np.ones((2 * cell_px + 1,) * 2, np.uint8))
    wanted = near_hole[np.ix_(*middles)] > 0  # (rows, columns)
    offsets = np.zeros((*wanted.shape, 2), np.float32)
    if not wanted.any():
        return Offsets(offsets, cell_px)

    rows, columns = np.nonzero(wanted)
    targets = np.stack([middles[0][rows], middles[1][columns]], axis=1)  # (N, 2)
    number = len(targets)
    neighbours = _neighbours(wanted)
    patches = _Patches(guide, search.tap_px)
    queries = patches.at(targets)  # (N, D)
    damage = _damage_around(hole, cell_px)
    # Where flaking leaves no whole source, the least damaged tenth of the picture has to serve.
    sources = np.argwhere(damage <= max(0.01, float(np.quantile(damage[::4, ::4], 0.1))))

    def cell_of(places: np.ndarray) -> np.ndarray:
        return places[..., 0] // cell_px * wanted.shape[1] + places[..., 1] // cell_px

    guesses = sources[rng.integers(len(sources), size=min(MAX_FIRST_GUESSES, 2 * number))]
    best = guesses[_nearest(queries, patches.at(guesses))]  # (N, 2)
    for _ in range(ROUNDS):
        continuing = targets[:, None] + (best - targets)[neighbours]  # (N, 4, 2)
        proposals = [
            best[:, None],
            continuing,
            best[:, None] + rng.integers(-FINE_STEP_PX, FINE_STEP_PX + 1, (number, 2, 2)),
            best[:, None] + rng.integers(-COARSE_STEP_PX, COARSE_STEP_PX + 1, (number, 1, 2)),
            sources[rng.integers(len(sources), size=(number, 2))],
        ]
        candidates = np.concatenate(proposals, axis=1).clip(0, last_pixel)  # (N, K, 2)

        difference = patches.at(candidates) - queries[:, None]
        cost = np.einsum("nkd,nkd->nk", difference, difference) / TAPS**2 + LEAST_COST
        other_users = np.bincount(cell_of(best), minlength=wanted.size)[cell_of(candidates)]
        other_users[:, 0] -= 1
        agreeing = (candidates[:, :, None] == continuing[:, None]).all(axis=3).sum(axis=2)
        damaged = damage[candidates[..., 0], candidates[..., 1]]
        cost = cost * (1 + search.reuse_cost * other_users) * search.coherence**agreeing
        cost = cost * (1 + DAMAGE_COST * damaged) + damaged**2

        updated = rng.random(number) < UPDATED_SHARE
        best[updated] = candidates[np.arange(number), cost.argmin(axis=1)][updated]
    offsets[rows, columns] = (best - targets)[:, ::-1]
    return Offsets(offsets, cell_px)
