"""A split's samples, each paired with a mask. NumPy only; `ShardDataset` turns these into tensors."""

import bisect
import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.base.errors import SettingError
from muraldata.base.seeds import key_of
from muraldata.base.settings import reject_unknown
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.shards import Sample, ShardReader
from muraldata.masks.buckets import BUCKETS


@dataclass(frozen=True)
class Pair(Sample):
    mask: np.ndarray  # H x W bool
    bucket: str


class Pairs:
    """Training: one pair a sample, with another mask each epoch. Held out: one fixed pair a crop and bucket."""

    def __init__(self, manifest: Manifest, split: str, buckets: Iterable[str] | None = None) -> None:
        reject_unknown([split], SPLITS, "split")
        wanted = list(BUCKETS) if buckets is None else [buckets] if isinstance(buckets, str) else list(buckets)
        reject_unknown(wanted, BUCKETS, "bucket")
        if not wanted:
            raise SettingError("Name at least one bucket.")
        manifest.require_shards()
        self.manifest, self.split = manifest, split
        self.buckets = [bucket for bucket in BUCKETS if bucket in wanted]
        self.size: int = manifest.settings["augment"]["size"]
        self._shards = [shard for shard in manifest.shards if shard.part == split]
        self._starts = [0, *itertools.accumulate(shard.count for shard in self._shards)]
        self._readers = [ShardReader(manifest, shard) for shard in self._shards]
        self._banks = {shard.part: ShardReader(manifest, shard) for shard in manifest.masks}
        self._pools = {b: np.flatnonzero(bank.columns["split"] == split.encode()) for b, bank in self._banks.items()}

    def __len__(self) -> int:
        return self._starts[-1] * (1 if self.split == "train" else len(self.buckets))

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever any pair does."""
        return key_of([shard.sha256 for shard in self._shards + self.manifest.masks], self.buckets)

    def sample(self, index: int) -> Sample:
        shard = bisect.bisect_right(self._starts, index) - 1
        return self._readers[shard].sample(index - self._starts[shard])

    def masks(self, bucket: str) -> Iterable[np.ndarray]:
        return (self._banks[bucket].bits("mask", int(row)) for row in self._pools[bucket])

    def pair(self, index: int, epoch: int = 0) -> Pair:
        index = range(len(self))[index]
        training = self.split == "train"
        sample = self.sample(index if training else index // len(self.buckets))
        seed = self.manifest.settings["augment"]["seed"] if training else None
        draw = int(key_of(seed, sample.source, sample.variant, epoch if training else None), 16)
        draw, turn = divmod(draw, 8)
        draw, choice = divmod(draw, len(self.buckets)) if training else (draw, index % len(self.buckets))
        bucket = self.buckets[choice]
        pool = self._pools[bucket]
        mask: np.ndarray = self._banks[bucket].bits("mask", int(pool[draw % len(pool)])).view(np.uint8)
        if training:  # any of the eight symmetries of the square
            mask = cv2.transpose(mask) if turn & 4 else mask
            mask = cv2.flip(mask, turn % 4 - 2) if turn % 4 else mask
        return Pair(**vars(sample), mask=mask.view(bool), bucket=bucket)
