"""Training batches. The one at a given position depends on the seed alone, which is what makes resuming exact."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from muraldata.base.parallel import core_count
from muraldata.base.seeds import rng_for
from muraldata.dataset.storage.pairs import Pairs
from muraldata.imaging.noise import fractal_noise


@dataclass(frozen=True)
class Batch:
    image: Tensor  # N x 3 x H x W in 0-1
    mask: Tensor  # N x 1 x H x W, like the next two
    guide: Tensor  # what the model is shown
    edges: Tensor  # the true lines where the guide shows any, for losses

    @classmethod
    def unpack(cls, pixels: Tensor, device: torch.device) -> "Batch":
        """From N x H x W x 6 uint8, which is how batches travel to the device."""
        layers = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
        return cls(layers[:, :3] / 255, *(layers[:, k : k + 1].float() for k in (3, 4, 5)))


def roughen(rng: np.random.Generator, lines: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A drawing as a painter might hand it in, and the true lines that it still stands for."""
    kind = rng.random()
    if kind < 0.08:
        lines = np.zeros_like(lines)
    elif kind < 0.2:  # nobody completed the drawing: nothing in the holes, nor on their rims
        rim = np.ones((int(rng.choice([1, 3, 5])),) * 2, np.uint8)
        lines = lines & (cv2.dilate(mask.view(np.uint8), rim) == 0)
    elif kind < 0.3:
        kept = fractal_noise(rng, (8, 8), (2, 2)) > -0.3
        lines = lines & (cv2.resize(kept.view(np.uint8), lines.shape[::-1]) > 0)
    guide: np.ndarray = lines.view(np.uint8)
    if rng.random() < 0.12:
        shift = np.column_stack([np.eye(2), rng.integers(-2, 3, 2)])
        guide = np.where(mask, cv2.warpAffine(guide, shift, guide.shape[::-1], flags=cv2.INTER_NEAREST), guide)
    if rng.random() < 0.12:
        guide = cv2.dilate(guide, np.ones((int(rng.integers(2, 4)),) * 2, np.uint8))
    return guide.view(bool), lines


def _crop_with_holes(rng: np.random.Generator, mask: np.ndarray, side: int) -> tuple[slice, slice]:
    for top, left in rng.integers(len(mask) - side + 1, size=(8, 2)).tolist():
        box = slice(top, top + side), slice(left, left + side)
        if 0.05 < np.count_nonzero(mask[box]) / side**2 < 0.8:
            break
    return box


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, length: int) -> np.ndarray:
    return rng_for(seed, "order", epoch).permutation(length)


@dataclass
class Stream(Dataset[Tensor]):
    """The endless sequence of training samples: epoch after epoch, each in another order and with other masks."""

    pairs: Pairs
    guide: str
    side: int
    rough_lines: bool
    seed: int

    def __getitem__(self, position: int) -> Tensor:
        epoch, place = divmod(position, len(self.pairs))
        pair = self.pairs.pair(int(_order(self.seed, epoch, len(self.pairs))[place]), epoch)
        rng = rng_for(self.seed, "sample", position)
        box = _crop_with_holes(rng, pair.mask, self.side)
        mask, lines = (np.ascontiguousarray(layer[box]) for layer in (pair.mask, getattr(pair, self.guide)))
        layers = (mask, *(roughen(rng, lines, mask) if self.rough_lines else (lines, lines)))
        return torch.from_numpy(cv2.merge([*cv2.split(pair.image[box]), *(layer.view(np.uint8) for layer in layers)]))

    def batches(
        self, start: int, size: int, rank: int, ranks: int, device: torch.device, jobs: int | None
    ) -> Iterator[Tensor]:
        """This rank's share of each batch of `size` from position `start` on."""
        positions: Any = (range(first + rank, first + size, ranks) for first in itertools.count(start, size))
        on_gpu = device.type == "cuda"  # on a CPU, reading is too quick to be worth a core of its own
        workers = min(8, core_count(jobs) // torch.cuda.device_count()) if on_gpu else 0
        return iter(DataLoader(self, batch_sampler=positions, num_workers=workers, pin_memory=on_gpu))
