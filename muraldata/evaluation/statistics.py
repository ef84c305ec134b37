"""From the scores of single pairs to means with intervals, and distances between sets of features."""

import numpy as np

from muraldata.base.seeds import rng_for

RESAMPLES = 2000
INTERVAL_PERCENTILES = (2.5, 97.5)
KID_DEGREE = 3


def mean_with_interval(values: np.ndarray, sources: np.ndarray, seed: int) -> dict[str, float | None] | None:
    """The mean over pairs, with a 95 % interval from resampling whole sources, whose pairs are not independent.

    NaN values are left out. The result is None if no others remain, and one source alone has no interval.
    """
    known = ~np.isnan(values)
    if not known.any():
        return None
    mean = float(values[known].mean())
    _, source_of = np.unique(sources[known], return_inverse=True)
    sums = np.bincount(source_of, values[known])
    counts = np.bincount(source_of)
    if len(counts) == 1:
        return {"mean": mean, "low": None, "high": None}
    draws = rng_for(seed, "resample").integers(len(counts), size=(RESAMPLES, len(counts)))
    means = sums[draws].sum(axis=1) / counts[draws].sum(axis=1)
    low, high = np.percentile(means, INTERVAL_PERCENTILES).tolist()
    return {"mean": mean, "low": low, "high": high}


def _covariance_factor(features: np.ndarray) -> np.ndarray:
    """A matrix A with at most D rows, such that A'A is the covariance of the N x D features."""
    centred = features - features.mean(axis=0, dtype=float)
    return np.linalg.qr(centred / np.sqrt(len(features) - 1)).R


def fid(fake: np.ndarray, real: np.ndarray) -> float:
    """Fréchet distance between two sets of N x D features."""
    shift = fake.mean(axis=0, dtype=float) - real.mean(axis=0, dtype=float)
    a = _covariance_factor(fake)
    b = _covariance_factor(real)
    traces = np.square(a).sum() + np.square(b).sum()
    # The trace of the root of (A'A)(B'B) is the nuclear norm of AB', which needs no D x D matrix root.
    root_trace = np.linalg.norm(a @ b.T, "nuc")
    return max(0.0, float(shift @ shift + traces - 2 * root_trace))


def kid(fake: np.ndarray, real: np.ndarray, pictures: np.ndarray) -> float:
    """Unbiased kernel distance. Row k of both comes from `pictures[k]`; rows of one picture are never compared."""
    independent = pictures[:, None] != pictures

    def mean_kernel(x: np.ndarray, y: np.ndarray) -> float:
        kernel = (x.astype(float) @ y.T / x.shape[1] + 1) ** KID_DEGREE
        return float(kernel[independent].mean())

    return mean_kernel(fake, fake) + mean_kernel(real, real) - 2 * mean_kernel(fake, real)
