"""From scores to a mask: where a pixel's own score is weak, its neighbours decide."""

import cv2
import numpy as np

VOTE_WEIGHT = 0.4
VOTE_SIGMA_PX = 3.0
SURE_SCORE = 0.25  # a pixel with this score casts a whole vote
ROUNDS = 3
VOTE_REACH_PX = 16  # votes from further away are too faint to count
SALIENCE_SIGMA_PX = 2.0
SALIENCE_WEIGHT = 1.0


def _conformity(colour: np.ndarray) -> np.ndarray:
    """1 where a pixel has the colour of its surroundings, and near 0 where it stands out, as on a crack or a rim."""
    difference = colour - cv2.GaussianBlur(colour, (0, 0), SALIENCE_SIGMA_PX)
    return 1 / (1 + SALIENCE_WEIGHT * np.einsum("hwc,hwc->hw", difference, difference))


def decide(score: np.ndarray, colour: np.ndarray, reduction: int) -> np.ndarray:
    """Mean-field inference in a Potts model, which clears speckle and closes pinholes."""
    vote_weight = VOTE_WEIGHT * _conformity(colour)  # or the paint on both sides would outvote a thin crack
    belief = score
    for _ in range(ROUNDS):
        votes = cv2.GaussianBlur(np.clip(belief / SURE_SCORE, -1, 1), (0, 0), VOTE_SIGMA_PX / reduction)
        belief = score + vote_weight * votes
    return belief > 0
