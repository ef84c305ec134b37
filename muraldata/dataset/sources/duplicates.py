"""Finding copies and overlapping crops without comparing all pairs.

Features are hashed to bit strings and sorted, several times over, so that similar ones become neighbours
(Charikar 2002). Pictures that share several neighbours are candidates. A candidate counts only if one
homography aligns the two and their pixels then agree, which repeated ornament and watermarks do not pass.
"""

import itertools
from collections.abc import Callable, Iterable

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from muraldata.base.messages import progress
from muraldata.base.parallel import core_count, parallel_map
from muraldata.base.seeds import rng_for
from muraldata.dataset.sources.fingerprints import MIRRORED, Fingerprint

Loader = Callable[[int], Fingerprint]
SORTS, NEIGHBOURS, MAX_BITS_APART = 12, 2, 22
MIN_VOTES, CANDIDATES_EACH = 2, 8
PAIRS_A_TASK, TASKS_A_CORE = 16, 8
MIN_INLIERS, MIN_OVERLAP, MIN_CORRELATION = 8, 0.04, 0.6


def _projection(load: Loader, number: int) -> tuple[np.ndarray, np.ndarray]:
    """A centre, and 128 random directions in the partly whitened space of the main components."""
    sample = np.concatenate([load(k).unit_descriptors()[:300] for k in range(0, number, 1 + number // 200)])
    sample = np.concatenate([sample, sample[:, MIRRORED], np.eye(128, dtype=np.float32)])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    directions = axes[:, -48:] / variances[-48:] ** 0.25 @ rng_for("duplicates").standard_normal((48, 128))
    return sample.mean(axis=0), directions.astype(np.float32)


def _hashed_features(load: Loader, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every feature and its mirror image: a 16-byte code, its picture and its direction in degrees."""
    centre, directions = _projection(load, number)
    codes, owners, angles = [], [], []
    for index in range(number):
        found = load(index)
        vectors = found.unit_descriptors()
        codes.append(np.packbits((np.concatenate([vectors, vectors[:, MIRRORED]]) - centre) @ directions > 0, axis=1))
        owners.append(np.repeat(np.array([2 * index, 2 * index + 1], np.int32), len(vectors)))
        angles.append(np.concatenate([found.points[:, 3], -found.points[:, 3]]).astype(np.int16))
    return np.concatenate(codes), np.concatenate(owners), np.concatenate(angles)


def _similar_features(codes: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    words, found = codes.view(np.uint64), []
    for sort in range(SORTS):
        leading = np.ascontiguousarray(codes[:, rng_for("sort", sort).permutation(16)[:4]]).view(">u4")[:, 0]
        order = np.sort(leading.astype(np.uint64) << 32 | np.arange(len(codes), dtype=np.uint64)).astype(np.uint32)
        low, high = words[order, 0], words[order, 1]
        for step in range(1, NEIGHBOURS + 1):
            apart = np.bitwise_count(low[step:] ^ low[:-step]) + np.bitwise_count(high[step:] ^ high[:-step])
            near = np.flatnonzero(apart <= MAX_BITS_APART)
            first, second = np.minimum(order[near], order[near + step]), np.maximum(order[near], order[near + step])
            keep = (owners[first] // 2 != owners[second] // 2) & (owners[first] % 2 == 0)
            found.append(first[keep].astype(np.int64) << 32 | second[keep])
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, pairs & 0xFFFFFFFF


def _candidates(load: Loader, number: int) -> list[tuple[int, int, bool]]:
    """(picture, picture, mirrored), likeliest first, and at most a few for each picture."""
    codes, owners, angles = _hashed_features(load, number)
    first, second = _similar_features(codes, owners)
    turn = (angles[first] - angles[second] + 15) % 360 // 30  # true matches agree on the rotation
    ballots, votes = np.unique(
        (owners[first] // 2 * np.int64(2 * number) + owners[second]) * 12 + turn, return_counts=True
    )
    ballots, votes = ballots[votes >= MIN_VOTES], votes[votes >= MIN_VOTES]
    pairs = dict.fromkeys((ballots[np.argsort(-votes, kind="stable")] // 12).tolist())
    return [(pair // (2 * number), pair % (2 * number) // 2, bool(pair % 2)) for pair in pairs]


def _alignment(a: Fingerprint, b: Fingerprint, mirrored: bool) -> np.ndarray | None:
    """The homography from a's pixels to b's, if enough features agree on one."""
    theirs = b.unit_descriptors()
    similarity = a.unit_descriptors() @ (theirs[:, MIRRORED] if mirrored else theirs).T
    best, rows = similarity.argmax(axis=1), np.arange(len(similarity))
    top = similarity[rows, best]
    mutual = similarity.max(axis=0)[best] == top
    similarity[rows, best] = 0
    matched = mutual & (1 - top < 0.72 * (1 - similarity.max(axis=1)))  # Lowe's ratio test, on squared distances
    if matched.sum() < MIN_INLIERS:
        return None
    here, there = a.points[matched, :2], b.points[best[matched], :2]
    # An affine map first, as it is quick to fail; then a homography, for views taken at an angle.
    affine, inliers = cv2.estimateAffine2D(here, there, ransacReprojThreshold=4, maxIters=300)
    if affine is None or inliers.sum() < MIN_INLIERS:
        return None
    homography, more = cv2.findHomography(here, there, cv2.RANSAC, 3, maxIters=300)
    return homography if homography is not None and more.sum() > inliers.sum() else np.vstack([affine, (0, 0, 1)])


def _detail(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return cv2.GaussianBlur(pixels, (0, 0), 1.2) - cv2.blur(pixels, (15, 15))


def overlap(a: Fingerprint, b: Fingerprint, mirrored: bool) -> bool:
    homography = _alignment(a, b, mirrored)
    if homography is None or not 1 / 100 < (zoom := abs(np.linalg.det(homography[:2, :2]))) < 100:
        return False
    if zoom > 1:  # compare at the coarser of the two scales
        a, b, homography, zoom = b, a, np.linalg.inv(homography), 1 / zoom
    smooth = cv2.GaussianBlur(a.grey, (0, 0), 0.45 / zoom**0.5)
    moved = cv2.warpPerspective(smooth, homography, b.grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpPerspective(np.ones_like(a.grey), homography, b.grey.shape[::-1], flags=cv2.INTER_NEAREST) > 0
    if shared.sum() < max(400, MIN_OVERLAP * min(b.grey.size, a.grey.size * zoom)):
        return False
    ours, theirs = _detail(moved)[shared], _detail(b.grey)[shared]
    return bool(ours @ theirs > MIN_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(theirs))


class Groups:
    """Union-find over 0 ... n - 1. A group is known by its lowest member."""

    def __init__(self, number: int) -> None:
        self._parent = list(range(number))

    def of(self, member: int) -> int:
        while self._parent[member] != member:
            self._parent[member] = member = self._parent[self._parent[member]]
        return member

    def join(self, a: int, b: int) -> None:
        low, high = sorted((self.of(a), self.of(b)))
        self._parent[high] = low

    def join_equal(self, labels: Iterable[str | None]) -> None:
        first: dict[str, int] = {}
        for member, label in enumerate(labels):
            if label is not None:
                self.join(member, first.setdefault(label, member))


def join_overlapping(groups: Groups, load: Loader, number: int, jobs: int | None) -> None:
    failures = [0] * number  # bounds the work: each picture pays for only so many false candidates

    def is_open(a: int, b: int) -> bool:
        return groups.of(a) != groups.of(b) and min(failures[a], failures[b]) < CANDIDATES_EACH

    def compare(pairs: list[tuple[int, int, bool]]) -> list[bool]:
        return [overlap(load(a), load(b), mirrored) for a, b, mirrored in pairs]

    # A round compares ahead on all cores, then counts what a single core would have, so `jobs` changes nothing.
    candidates, cores = _candidates(load, number), core_count(jobs)
    waiting = (pair for pair in progress(candidates, "Comparing") if is_open(*pair[:2]))
    with threadpool_limits(1, "blas"):  # its own threads would compete with ours
        while pairs := list(itertools.islice(waiting, cores * TASKS_A_CORE * PAIRS_A_TASK)):
            parts = [pairs[start : start + PAIRS_A_TASK] for start in range(0, len(pairs), PAIRS_A_TASK)]
            verdicts = [same for part in parallel_map(compare, parts, jobs, threads=True) for same in part]
            for (a, b, _), same in zip(pairs, verdicts, strict=True):
                if not is_open(a, b):
                    continue
                if same:
                    groups.join(a, b)
                else:
                    failures[a] += 1
                    failures[b] += 1
