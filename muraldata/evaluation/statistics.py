"""From the scores of single pairs to means with intervals, and distances between sets of features."""

import numpy as np

from muraldata.base.seeds import rng_for

RESAMPLES = 2000


def mean_with_interval(values: np.ndarray, sources: np.ndarray, seed: int) -> dict[str, float | None] | None:
    """The mean over pairs, with a 95 % interval from resampling whole sources, whose pairs are not independent."""
    known = ~np.isnan(values)
    if not known.any():
        return None
    owners = np.unique(sources[known], return_inverse=True)[1]
    sums, counts = np.bincount(owners, values[known]), np.bincount(owners)
    low = high = None
    if len(counts) > 1:
        draws = rng_for(seed, "resample").integers(len(counts), size=(RESAMPLES, len(counts)))
        low, high = np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), (2.5, 97.5)).tolist()
    return {"mean": float(values[known].mean()), "low": low, "high": high}


def fid(ours: np.ndarray, real: np.ndarray) -> float:
    """With covariances A'A and B'B, the trace of the root of their product is the nuclear norm of AB'."""
    a, b = (np.linalg.qr((x - x.mean(axis=0, dtype=float)) / np.sqrt(len(x) - 1)).R for x in (ours, real))
    shift = ours.mean(axis=0, dtype=float) - real.mean(axis=0, dtype=float)
    return max(0.0, float(shift @ shift + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")))


def kid(ours: np.ndarray, real: np.ndarray, crops: np.ndarray) -> float:
    """Unbiased, with the cubic kernel. Row k of both comes from `crops[k]`; rows of one crop are never compared."""
    apart = crops[:, None] != crops

    def mean_kernel(x: np.ndarray, y: np.ndarray) -> float:
        return float(((x.astype(float) @ y.T / x.shape[1] + 1) ** 3)[apart].mean())

    return mean_kernel(ours, ours) + mean_kernel(real, real) - 2 * mean_kernel(ours, real)
