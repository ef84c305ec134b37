"""Finding the pairs of pictures that may overlap, without comparing all pairs.

Features are hashed to bit strings and sorted, several times over, so that similar ones become neighbours
(Charikar 2002). Pictures that share several neighbours are candidates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from muraldata.base.seeds import rng_for
from muraldata.dataset.sources.fingerprints import DESCRIPTOR_LENGTH, MIRRORED, Fingerprint

Loader = Callable[[int], Fingerprint]

PCA_PICTURES = 200
PCA_FEATURES_EACH = 300
PCA_COMPONENTS = 48
WHITENING_POWER = 0.25  # 0.5 would whiten fully
CODE_BYTES = 16
SORT_KEY_BYTES = 4
SORTS = 12
NEIGHBOURS = 2
MAX_HAMMING_DISTANCE = 22
ROTATION_BINS = 12
MIN_VOTES = 2


class Candidate(NamedTuple):
    first: int
    second: int
    mirrored: bool


@dataclass(frozen=True)
class _Features:
    """Every feature of every picture, and its mirror image."""

    codes: np.ndarray  # (N, 16) uint8
    pictures: np.ndarray  # (N,) int32
    mirrored: np.ndarray  # (N,) bool
    angles: np.ndarray  # (N,) int16, in degrees


def _projection(load: Loader, number: int) -> tuple[np.ndarray, np.ndarray]:
    """A centre, and a random direction for each bit, in the partly whitened space of the main components."""
    pictures = range(0, number, 1 + number // PCA_PICTURES)
    sample = np.concatenate([load(index).unit_descriptors()[:PCA_FEATURES_EACH] for index in pictures])
    full_rank = np.eye(DESCRIPTOR_LENGTH, dtype=np.float32)  # for pictures with few features
    sample = np.concatenate([sample, sample[:, MIRRORED], full_rank])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    whitening = axes[:, -PCA_COMPONENTS:] / variances[-PCA_COMPONENTS:] ** WHITENING_POWER
    directions = whitening @ rng_for("duplicates").standard_normal((PCA_COMPONENTS, 8 * CODE_BYTES))
    return sample.mean(axis=0), directions.astype(np.float32)


def _hashed_features(load: Loader, number: int) -> _Features:
    centre, directions = _projection(load, number)
    codes, pictures, mirrored, angles = [], [], [], []
    for index in range(number):
        fingerprint = load(index)
        plain = fingerprint.unit_descriptors()
        vectors = np.concatenate([plain, plain[:, MIRRORED]])
        degrees = fingerprint.points[:, 3]
        codes.append(np.packbits((vectors - centre) @ directions > 0, axis=1))
        pictures.append(np.full(len(vectors), index, np.int32))
        mirrored.append(np.repeat([False, True], len(plain)))
        angles.append(np.concatenate([degrees, -degrees]).astype(np.int16))
    return _Features(np.concatenate(codes), np.concatenate(pictures), np.concatenate(mirrored), np.concatenate(angles))


def _sorted_order(codes: np.ndarray, sort: int) -> np.ndarray:
    """The order of the codes by a few of their bytes, which are others for each `sort`."""
    key_bytes = rng_for("sort", sort).permutation(CODE_BYTES)[:SORT_KEY_BYTES]
    keys = np.ascontiguousarray(codes[:, key_bytes]).view(">u4")[:, 0]
    # Sorting keys with the index in their low half is several times faster than a stable argsort.
    keys_with_index = keys.astype(np.uint64) << 32 | np.arange(len(codes), dtype=np.uint64)
    return np.sort(keys_with_index).astype(np.uint32)


def _similar_features(features: _Features) -> tuple[np.ndarray, np.ndarray]:
    """The indices of pairs of features from different pictures, each pair once, the first never mirrored."""
    words = features.codes.view(np.uint64)  # (N, 2)
    found = []
    for sort in range(SORTS):
        order = _sorted_order(features.codes, sort)
        low = words[order, 0]
        high = words[order, 1]
        for step in range(1, NEIGHBOURS + 1):
            distance = np.bitwise_count(low[step:] ^ low[:-step]) + np.bitwise_count(high[step:] ^ high[:-step])
            near = np.flatnonzero(distance <= MAX_HAMMING_DISTANCE)
            first = np.minimum(order[near], order[near + step])
            second = np.maximum(order[near], order[near + step])
            keep = (features.pictures[first] != features.pictures[second]) & ~features.mirrored[first]
            found.append(first[keep].astype(np.int64) << 32 | second[keep])
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, pairs & 0xFFFFFFFF


def find_candidates(load: Loader, number: int) -> list[Candidate]:
    """Likeliest first. Each pair of similar features is a vote, and true matches agree on the rotation."""
    features = _hashed_features(load, number)
    first, second = _similar_features(features)
    bin_degrees = 360 // ROTATION_BINS
    rotation = (features.angles[first] - features.angles[second] + bin_degrees // 2) % 360 // bin_degrees

    shape = (number, number, 2, ROTATION_BINS)
    choice = (features.pictures[first], features.pictures[second], features.mirrored[second], rotation)
    ballots, votes = np.unique(np.ravel_multi_index(choice, shape), return_counts=True)
    enough = votes >= MIN_VOTES
    ranked = ballots[enough][np.argsort(-votes[enough], kind="stable")]
    firsts, seconds, mirrored, _ = np.unravel_index(ranked, shape)
    return list(dict.fromkeys(map(Candidate, firsts.tolist(), seconds.tolist(), mirrored.astype(bool).tolist())))
