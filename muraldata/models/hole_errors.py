"""Errors inside the holes, for each sample of a batch, so that a large hole counts no more than a small one."""

from torch import Tensor

LEAST_HOLE_SHARE = 0.05
RMS_FLOOR = 1e-5  # keeps the root's gradient finite


def mean_in_holes(values: Tensor, holes: Tensor) -> Tensor:
    """(N,) from values (N, C, H, W) and holes (N, 1, H, W)."""
    return (values * holes).mean(dim=(1, 2, 3)) / holes.mean(dim=(1, 2, 3)).clamp(min=LEAST_HOLE_SHARE)


def rms_in_holes(error: Tensor, holes: Tensor) -> Tensor:
    return (mean_in_holes(error.square(), holes) + RMS_FLOOR).sqrt()
