"""Kernel ridge regression from a pixel's features to a score, which is about 1 on damage and -1 on intact paint.

Three regressions add up, each fitted to what those before it leave unexplained:

1. Colour carries a dab to far flakes and thin cracks, and changes exactly at their rims.
2. Colour with position lets one colour be damage here and paint there.
3. Context with position tells apart neighbours of the same colour. It is blurred at rims, so it comes last.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.finding.features import COLOUR, PLACED_COLOUR, PLACED_CONTEXT, POSITION
from muraldata.finding.lessons import EXAMPLES_PER_DAB, Lesson, evenly

COLOUR_RIDGE = 4.0  # so that one dab explains about half of its score by colour
PLACED_COLOUR_RIDGE = 16.0  # enough to settle a tie at a rim, and too little to overrule texture
CONTEXT_RIDGE = 0.1
COLOUR_TOLERANCE = 4.5  # how far a feature is discounted for varying within the damage
CONTEXT_TOLERANCE = 2.25
UNSEEN_SCORE = -0.1  # what is like no dab is taken for paint, which varies far more than damage does

CENTRES_PER_DAB = 8
MAX_CENTRES = 64  # of each class; the time to score a pixel grows with it
MAX_EXAMPLES = 8192  # of each class
KMEANS_STEPS = 4

BLOCK_PX = 64  # BLAS starts no threads of its own for products this small
BLOCKS_PER_STEP = 32  # their distances fit in the processor's cache


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.square(points).sum(axis=1)[:, None] - 2 * points @ centres.T + np.square(centres).sum(axis=1)


def _centres(examples: np.ndarray) -> np.ndarray:
    """A few points that stand for all the examples, by k-means."""
    if not len(examples):
        return examples
    count = min(MAX_CENTRES, CENTRES_PER_DAB * len(examples) // EXAMPLES_PER_DAB)
    examples = evenly(examples, min(len(examples), MAX_EXAMPLES))
    centres = evenly(examples, count)
    for _ in range(KMEANS_STEPS):
        nearest = _squared_distances(examples, centres).argmin(axis=1)
        centres = np.array([examples[nearest == cluster].mean(axis=0) for cluster in np.unique(nearest)])
    return centres


def _whitening(damage: np.ndarray, tolerance: float) -> np.ndarray:
    """The matrix that shrinks the directions in which the damage varies, as they say little about it."""
    identity = np.eye(damage.shape[1])
    if not len(damage):
        return identity
    variances, directions = np.linalg.eigh(identity + tolerance * np.cov(damage.T))
    return directions / np.sqrt(variances)


class _Regression:
    """Kernel ridge regression on one group of features, with the kernel 1 / (1 + squared distance)."""

    def __init__(self, centres: np.ndarray, targets: np.ndarray, whitening: np.ndarray, ridge: float) -> None:
        points = centres @ whitening
        origin = points.mean(axis=0)  # near the points, or float32 would lose small distances
        points -= origin
        gram = 1 / (1 + _squared_distances(points, points))
        self._weights = np.linalg.solve(gram + ridge * np.eye(len(points)), targets).astype(np.float32)
        self._origin = origin[:, None].astype(np.float32)
        self._whitening = whitening.astype(np.float32)
        # 1 + |x - c|² is the product of a row of this with (x, |x|², 1).
        terms = np.column_stack([-2 * points, np.ones(len(points)), 1 + np.square(points).sum(axis=1)])
        self._terms = terms.astype(np.float32)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """(..., features) to (...)."""
        depth = features.shape[-1]
        flat = features.reshape(-1, depth)
        blocks = np.pad(flat, ((0, -len(flat) % BLOCK_PX), (0, 0))).reshape(-1, BLOCK_PX, depth)
        steps = np.split(blocks, range(BLOCKS_PER_STEP, len(blocks), BLOCKS_PER_STEP))
        sums = np.concatenate([self._weights @ self._likeness(step) for step in steps])
        return sums.ravel()[: len(flat)].reshape(features.shape[:-1])

    def _likeness(self, blocks: np.ndarray) -> np.ndarray:
        """(blocks, pixels, features) to (blocks, centres, pixels)."""
        points = self._whitening.T @ blocks.mT - self._origin
        norms = np.square(points).sum(axis=1, keepdims=True)
        distances = self._terms @ np.concatenate([points, norms, np.ones_like(norms)], axis=1)
        return np.divide(1, distances, out=distances)


@dataclass(frozen=True)
class _Stage:
    colour: _Regression
    placed_colour: _Regression
    placed_context: _Regression

    def predict(self, examples: np.ndarray) -> np.ndarray:
        return (
            self.colour.predict(examples[:, COLOUR])
            + self.placed_colour.predict(examples[:, PLACED_COLOUR])
            + self.placed_context.predict(examples[:, PLACED_CONTEXT])
        )


def _fit_stage(lessons: Sequence[Lesson], before: Sequence[_Stage], use_position: bool) -> _Stage:
    """Fit what the stages before it leave unexplained."""
    examples = np.concatenate([lesson.examples for lesson in lessons], dtype=np.float64)
    is_damage = np.concatenate([lesson.is_damage for lesson in lessons])
    is_used = np.ones(examples.shape[1])
    is_used[POSITION] = use_position
    examples *= is_used
    damage = examples[is_damage]
    damage_centres = _centres(damage)
    centres = np.vstack([damage_centres, _centres(examples[~is_damage])])

    residuals = np.where(np.arange(len(centres)) < len(damage_centres), 1, -1) - UNSEEN_SCORE
    for stage in before:
        residuals -= stage.predict(centres)

    def fit(columns: slice, whitening: np.ndarray, ridge: float) -> _Regression:
        regression = _Regression(centres[:, columns], residuals, is_used[columns, None] * whitening, ridge)
        residuals[:] -= regression.predict(centres[:, columns])
        return regression

    colour_whitening = _whitening(damage[:, COLOUR], COLOUR_TOLERANCE)
    placed_colour_whitening = np.eye(PLACED_COLOUR.stop)
    placed_colour_whitening[COLOUR, COLOUR] = colour_whitening
    return _Stage(
        colour=fit(COLOUR, colour_whitening, COLOUR_RIDGE),
        placed_colour=fit(PLACED_COLOUR, placed_colour_whitening, PLACED_COLOUR_RIDGE),
        placed_context=fit(PLACED_CONTEXT, _whitening(damage[:, PLACED_CONTEXT], CONTEXT_TOLERANCE), CONTEXT_RIDGE),
    )


class Classifier:
    """Scores the pixels of one picture.

    Lessons from other pictures give a first score by looks alone. Those from this picture correct it, and for them
    the place of a dab counts too.
    """

    def __init__(self, other_pictures: Sequence[Lesson], this_picture: Sequence[Lesson]) -> None:
        self._stages: list[_Stage] = []
        if other_pictures:
            self._stages.append(_fit_stage(other_pictures, self._stages, use_position=False))
        if this_picture:
            self._stages.append(_fit_stage(this_picture, self._stages, use_position=True))

    def score(self, colour: np.ndarray, position: np.ndarray, context: np.ndarray) -> np.ndarray:
        """(h, w) scores from the features of a box, as `View` gives them."""
        placed_colour = cv2.merge([colour, position])
        placed_context = np.dstack([position[::2, ::2], context])
        score = np.full(colour.shape[:2], UNSEEN_SCORE, np.float32)
        for stage in self._stages:
            score += stage.colour.predict(colour)
            score += stage.placed_colour.predict(placed_colour)
            score += cv2.pyrUp(stage.placed_context.predict(placed_context), dstsize=score.shape[::-1])
        return score
