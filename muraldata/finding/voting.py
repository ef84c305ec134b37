"""From scores to a mask: where a pixel's own score is weak, its neighbours decide."""

import cv2
import numpy as np

VOTE_WEIGHT = 0.4
VOTE_SIGMA_PX = 3.0
SURE_SCORE = 0.25  # a pixel with this score casts a whole vote
ROUNDS = 3
VOTE_REACH_PX = 16  # votes from further away are too faint to count


def decide(score: np.ndarray, reduction: int) -> np.ndarray:
    """Mean-field inference in a Potts model, which clears speckle and closes pinholes."""
    belief = score
    for _ in range(ROUNDS):
        votes = cv2.GaussianBlur(np.clip(belief / SURE_SCORE, -1, 1), (0, 0), VOTE_SIGMA_PX / reduction)
        belief = score + VOTE_WEIGHT * votes
    return belief > 0
