"""A split's samples, each paired with a mask. NumPy only; `ShardDataset` turns these into tensors."""

import bisect
import functools
import hashlib
import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.base.errors import SettingError
from muraldata.base.seeds import key_of
from muraldata.base.settings import reject_unknown
from muraldata.dataset.storage.damage import share_of
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.shards import Sample, ShardReader
from muraldata.masks.buckets import BUCKETS

SYMMETRIES = 8  # of the square
MASK_TRIES = 64
_FLIP_CODES = (None, -1, 0, 1)  # for cv2.flip: none, both axes, upside down, left to right


@dataclass(frozen=True)
class Pair(Sample):
    mask: np.ndarray  # (S, S) bool: the holes to fill and to score, which never lie on damage
    bucket: str
    own_name: str = ""  # the publisher's, in an imported set

    @property
    def unknown(self) -> np.ndarray:
        """All that a model must not see: the holes and the damage."""
        return self.mask if self.damage is None else self.mask | self.damage


def pair_name(pair: Pair, with_bucket: bool = True) -> str:
    """A file name that changes with the pair's picture and mask, so that a result fits no other pair.

    It is plain ASCII, because .flist files are split at spaces. An export's index.jsonl gives the source's own name.
    A published pair keeps its name, since other tools' results for it will have that.
    """
    if pair.own_name:
        return pair.own_name
    content = hashlib.sha256(np.ascontiguousarray(pair.image).data)
    content.update(np.packbits(pair.unknown).data)
    name = f"{key_of(pair.source, content.hexdigest())}_{pair.variant:05d}"
    return f"{name}_{pair.bucket}" if with_bucket else name


def _paired(sample: Sample, mask: np.ndarray, bucket: str) -> Pair:
    if sample.damage is not None:
        mask = mask & ~sample.damage
    return Pair(**vars(sample), mask=mask, bucket=bucket)


def _distance_to_bucket(mask: np.ndarray, valid: np.ndarray, bucket: str) -> float:
    """How far the hole share of the valid pixels lies outside the bucket."""
    low, high = BUCKETS[bucket]
    hole_share = share_of(mask & valid) / share_of(valid)
    return max(low - hole_share, hole_share - high, 0)


def chosen_buckets(buckets: Iterable[str] | None, known: Collection[str] = BUCKETS) -> list[str]:
    if buckets is None:
        return list(known)
    wanted = [buckets] if isinstance(buckets, str) else list(buckets)
    reject_unknown(wanted, known, "bucket")
    if not wanted:
        raise SettingError("Name at least one bucket.")
    return [bucket for bucket in known if bucket in wanted]


def _reoriented(mask: np.ndarray, symmetry: int) -> np.ndarray:
    transposed, flip = divmod(symmetry, len(_FLIP_CODES))
    pixels: np.ndarray = mask.view(np.uint8)
    if transposed:
        pixels = cv2.transpose(pixels)
    if (flip_code := _FLIP_CODES[flip]) is not None:
        pixels = cv2.flip(pixels, flip_code)
    return pixels.view(bool)


class Pairs:
    """Training: one pair a sample, with another mask each epoch. Held out: one fixed pair a crop and bucket.

    `open_pairs` gives this class or `WholePairs`, whichever the split needs.
    """

    def __init__(self, manifest: Manifest, split: str, buckets: Iterable[str] | None = None) -> None:
        reject_unknown([split], SPLITS, "split")
        self.buckets = chosen_buckets(buckets)
        manifest.require_shards()
        self.manifest = manifest
        self.split = split
        self.masks_per_picture = 1 if split == "train" else len(self.buckets)
        self.size: int = manifest.settings["augment"]["size"]
        self._shards = [shard for shard in manifest.shards if shard.part == split]
        self._starts = [0, *itertools.accumulate(shard.count for shard in self._shards)]
        self._readers = [ShardReader(manifest, shard) for shard in self._shards]
        self._banks = {shard.part: ShardReader(manifest, shard) for shard in manifest.masks}
        self._mask_rows = {
            bucket: np.flatnonzero(bank.columns["split"] == split.encode()) for bucket, bank in self._banks.items()
        }

    def __len__(self) -> int:
        return self._starts[-1] * self.masks_per_picture

    @property
    def pixel_count(self) -> int:
        return len(self) * self.size**2

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever any pair does."""
        return key_of([shard.sha256 for shard in self._shards + self.manifest.masks], self.buckets)

    def sample(self, index: int) -> Sample:
        shard = bisect.bisect_right(self._starts, index) - 1
        return self._readers[shard].sample(index - self._starts[shard])

    def masks(self, bucket: str) -> Iterable[np.ndarray]:
        """Every mask that this split has in a bucket."""
        return (self._banks[bucket].bits("mask", int(row)) for row in self._mask_rows[bucket])

    def _mask(self, bucket: str, draw: int) -> np.ndarray:
        rows = self._mask_rows[bucket]
        return self._banks[bucket].bits("mask", int(rows[draw % len(rows)]))

    def _training_pair(self, index: int, epoch: int) -> Pair:
        sample = self.sample(index)
        seed = self.manifest.settings["augment"]["seed"]
        # One hash gives all three choices, which is quicker than seeding a generator for each item.
        draw = int(key_of(seed, sample.source, sample.variant, epoch), 16)
        draw, symmetry = divmod(draw, SYMMETRIES)
        draw, bucket_index = divmod(draw, len(self.buckets))
        bucket = self.buckets[bucket_index]
        return _paired(sample, _reoriented(self._mask(bucket, draw), symmetry), bucket)

    def _mask_beside_damage(self, valid: np.ndarray, bucket: str, draw: int) -> np.ndarray:
        """The first mask from `draw` on that is still in its bucket on the valid pixels, or else the nearest."""
        tried = []
        for step in range(min(MASK_TRIES, len(self._mask_rows[bucket]) * SYMMETRIES)):
            offset, symmetry = divmod(step, SYMMETRIES)
            mask = _reoriented(self._mask(bucket, draw + offset), symmetry)
            if _distance_to_bucket(mask, valid, bucket) == 0:
                return mask
            tried.append(mask)
        return min(tried, key=lambda mask: _distance_to_bucket(mask, valid, bucket))

    def _held_out_pair(self, index: int) -> Pair:
        crop, bucket_index = divmod(index, len(self.buckets))
        sample = self.sample(crop)
        # Drawn as in training, with no seed, epoch or symmetry. Published scores depend on this staying as it is.
        draw = int(key_of(None, sample.source, sample.variant, None), 16) // SYMMETRIES
        bucket = self.buckets[bucket_index]
        if sample.damage is None:
            return _paired(sample, self._mask(bucket, draw), bucket)
        return _paired(sample, self._mask_beside_damage(sample.valid, bucket, draw), bucket)

    def pair(self, index: int, epoch: int = 0) -> Pair:
        index = range(len(self))[index]  # counts a negative one from the end, and raises IndexError
        if self.split == "train":
            return self._training_pair(index, epoch)
        return self._held_out_pair(index)
