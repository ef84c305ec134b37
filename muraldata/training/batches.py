"""Training batches. The one at a given position depends on the seed alone, which is what makes resuming exact."""

import dataclasses
import functools
import itertools
from collections.abc import Generator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from muraldata.base.parallel import core_count
from muraldata.base.seeds import rng_for
from muraldata.dataset.storage.damage import MAX_DAMAGE_SHARE, share_of
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.training.loader import load_batches
from muraldata.training.ranks import Ranks
from muraldata.training.rough_lines import Roughen

MIN_HOLE_SHARE = 0.01  # keeps a loss that is divided by the hole share within bounds
CROP_TRIES = 8
CROP_HOLE_SHARES = (0.05, 0.8)  # a crop should have something to fill, and something to fill it from
MAX_LOADER_WORKERS = 8
DAMAGE = 2  # in the mask's channel, where a hole is 1
DAMAGE_GREY = 0.5


@dataclass(frozen=True)
class Batch:
    """Some or all of the samples of one update.

    With accumulation or several ranks, a loss sees a part of the batch, and the parts' losses are averaged.
    So it must be a mean over samples, and take any other divisor from the last three fields, which describe the whole.

    Where the photograph itself is damaged, `mask` is 1 and `image` is plain grey. See `keep_valid`.
    """

    image: Tensor  # (N, 3, H, W) in 0-1
    mask: Tensor  # (N, 1, H, W), like the next three
    valid: Tensor  # 0 on the photograph's own damage
    guide: Tensor  # what the model is shown
    edges: Tensor  # the true lines where the guide shows any, for losses
    indices: range  # of these N samples in the whole batch
    whole_size: int
    hole_share: Tensor  # of the whole batch's pixels that are valid and in a hole, and at least MIN_HOLE_SHARE
    hole_edge_share: Tensor  # of the whole batch's pixels that are `edges` inside a hole

    @classmethod
    def unpack(cls, pixels: Tensor, ranks: Ranks) -> "Batch":
        """This rank's samples from (N, H, W, 6) uint8, which is how they travel to the device."""
        layers = pixels.to(ranks.device, non_blocking=True).permute(0, 3, 1, 2)
        image, hidden, guide, edges = (layer.float() for layer in layers.split([3, 1, 1, 1], dim=1))
        is_valid = hidden != DAMAGE
        holes = hidden * is_valid
        hole_share, hole_edge_share = ranks.mean(torch.stack([holes.mean(), (edges * holes).mean()]))
        whole_size = len(pixels) * ranks.size
        return cls(
            image=torch.where(is_valid, image / 255, DAMAGE_GREY),
            mask=hidden.clamp(max=1),
            valid=is_valid.float(),
            guide=guide,
            edges=edges,
            indices=ranks.share_of(range(whole_size)),
            whole_size=whole_size,
            hole_share=hole_share.clamp(min=MIN_HOLE_SHARE),
            hole_edge_share=hole_edge_share,
        )

    @property
    def holes(self) -> Tensor:
        """`mask` without the damage: where a loss that weighs pixels should count."""
        return self.mask * self.valid

    def keep_valid(self, output: Tensor) -> Tensor:
        """A model's (N, 3, H, W) output with the same grey on the damage as `image`.

        No loss of the two, be it on pixels, on features or by a discriminator, then finds an error or a gradient there.
        """
        return torch.where(self.valid > 0, output, DAMAGE_GREY)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, samples: slice) -> "Batch":
        per_sample = ("image", "mask", "valid", "guide", "edges", "indices")
        return dataclasses.replace(self, **{name: getattr(self, name)[samples] for name in per_sample})

    def split(self, parts: int) -> list["Batch"]:
        """At most `parts` smaller batches."""
        size = -(-len(self) // parts)
        return [self[start : start + size] for start in range(0, len(self), size)]


def _crop_with_holes(rng: np.random.Generator, pair: Pair, side: int) -> tuple[slice, slice]:
    least, most = CROP_HOLE_SHARES
    unknown = pair.unknown
    for top, left in rng.integers(len(unknown) - side + 1, size=(CROP_TRIES, 2)).tolist():
        box = (slice(top, top + side), slice(left, left + side))
        is_mostly_damage = pair.damage is not None and share_of(pair.damage[box]) > MAX_DAMAGE_SHARE
        if least < share_of(pair.mask[box]) and share_of(unknown[box]) < most and not is_mostly_damage:
            break
    return box


@functools.lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, length: int) -> np.ndarray:
    return rng_for(seed, "order", epoch).permutation(length)


def loader_workers(device: torch.device, jobs: int | None) -> int:
    if device.type == "cpu":
        return 0  # reading is too quick to be worth a core of its own
    return min(MAX_LOADER_WORKERS, core_count(jobs) // torch.cuda.device_count())


@dataclass
class Stream(Dataset[Tensor]):
    """The endless sequence of training samples: epoch after epoch, each in another order and with other masks."""

    pairs: Pairs
    guide: str
    side: int
    roughen: Roughen | None
    seed: int

    def __getitem__(self, position: int) -> Tensor:
        """(side, side, 6) uint8: RGB, mask, guide and edges."""
        epoch, place = divmod(position, len(self.pairs))
        index = int(_epoch_order(self.seed, epoch, len(self.pairs))[place])
        pair = self.pairs.pair(index, epoch)
        rng = rng_for(self.seed, "sample", position)
        box = _crop_with_holes(rng, pair, self.side)
        mask = np.ascontiguousarray(pair.mask[box])
        lines = np.ascontiguousarray(getattr(pair, self.guide)[box])
        image, guide, edges = pair.image[box], lines, lines
        if self.roughen:
            image, guide, edges = self.roughen(rng, image, lines, mask)
        hidden = mask.view(np.uint8)
        if pair.damage is not None:
            hidden = np.where(pair.damage[box], np.uint8(DAMAGE), hidden)
        layers = [layer.view(np.uint8) for layer in (hidden, guide, edges)]
        return torch.from_numpy(cv2.merge([*cv2.split(image), *layers]))

    def batches(self, start: int, size: int, ranks: Ranks, jobs: int | None) -> Generator[Tensor, None, None]:
        """This rank's share of each batch of `size`, from position `start` on."""
        positions = (ranks.share_of(range(first, first + size)) for first in itertools.count(start, size))
        workers = loader_workers(ranks.device, jobs)
        return load_batches(self, positions, workers, pin_memory=ranks.device.type == "cuda")
