"""`DamageDetector` and `find_damage`."""

import copy

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.seeds import rng_for
from muraldata.finding.features import FEATURE_LEVELS, pixel_features
from muraldata.imaging.tiles import Box, tiles

TILE_PX = 256
EXAMPLES_PER_TILE = 8


class DamageDetector:
    """What has been learnt from dabs. It never changes, so several threads may share one."""

    def __init__(self) -> None:
        self._examples = [np.zeros((0, len(FEATURE_LEVELS)), np.float32)] * 2

    @property
    def is_trained(self) -> bool:
        return all(map(len, self._examples))

    def learn(self, image: np.ndarray, damaged: np.ndarray, intact: np.ndarray) -> "DamageDetector":
        """A new detector that knows these dabs too."""
        if np.logical_and(damaged, intact).any():
            raise MuralError("Some pixels are dabbed both as damaged and as intact.")
        learnt = copy.copy(self)
        learnt._examples = list(self._examples)
        for kind, dabs in enumerate((damaged, intact)):
            for tile in tiles(image.shape, TILE_PX, 0):
                if dabs[tile.core].any():
                    features = pixel_features(image, tile.core)[:, dabs[tile.core] != 0].T
                    chosen = rng_for("dabs").choice(features, EXAMPLES_PER_TILE)
                    learnt._examples[kind] = np.vstack([learnt._examples[kind], chosen])
        if not learnt.is_trained:
            raise MuralError("Dab some damage and some intact paint.")
        return learnt

    def find(
        self,
        image: np.ndarray,
        damaged: np.ndarray | None = None,
        intact: np.ndarray | None = None,
        *,
        region: Box | None = None,
        reduction: int = 1,
        jobs: int | None = None,
    ) -> np.ndarray:
        """The proposed damage, as bool."""
        rows, columns = region or (slice(None), slice(None))
        view = slice(rows.start, rows.stop, reduction), slice(columns.start, columns.stop, reduction)
        image = image[view]
        found = np.zeros(image.shape[:2], bool)
        for tile in tiles(image.shape, TILE_PX, 0):
            features = np.moveaxis(pixel_features(image, tile.core), 0, -1)
            to_damage, to_paint = (((each**2).sum(1) - 2 * features @ each.T).min(-1) for each in self._examples)
            found[tile.core] = to_damage < to_paint
        if damaged is not None:
            found |= damaged[view] != 0
        if intact is not None:
            found &= intact[view] == 0
        return found


def find_damage(image: np.ndarray, damaged: np.ndarray, intact: np.ndarray) -> np.ndarray:
    """Propose all the damage of a picture from a few dabs."""
    return DamageDetector().learn(image, damaged, intact).find(image, damaged, intact)
