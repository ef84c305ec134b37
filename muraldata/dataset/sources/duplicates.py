"""Grouping copies and overlapping crops, which must stay in one split."""

import itertools
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from muraldata.base.messages import progress
from muraldata.base.parallel import core_count, parallel_map
from muraldata.base.seeds import key_of
from muraldata.dataset.sources.alignment import overlap
from muraldata.dataset.sources.candidates import Candidate, Loader, find_candidates
from muraldata.dataset.sources.fingerprints import fingerprint_path, read_fingerprint
from muraldata.dataset.storage.manifest import Manifest, Source

if TYPE_CHECKING:
    from scipy.cluster.hierarchy import DisjointSet

MAX_FALSE_CANDIDATES = 8  # for each picture; this bounds the work
PAIRS_PER_TASK = 16
TASKS_PER_CORE = 8


def _merge_equal(groups: "DisjointSet", labels: Iterable[str]) -> None:
    first_with: dict[str, int] = {}
    for member, label in enumerate(labels):
        if label:
            groups.merge(member, first_with.setdefault(label, member))


def _merge_overlapping(groups: "DisjointSet", load: Loader, jobs: int | None) -> None:
    false_candidates = [0] * len(groups)

    def is_open(pair: Candidate) -> bool:
        fewest_false = min(false_candidates[pair.first], false_candidates[pair.second])
        return fewest_false < MAX_FALSE_CANDIDATES and not groups.connected(pair.first, pair.second)

    def compare(pairs: list[Candidate]) -> list[bool]:
        return [overlap(load(pair.first), load(pair.second), pair.mirrored) for pair in pairs]

    # A round compares ahead on all cores, then counts what a single core would have, so `jobs` changes nothing.
    waiting = filter(is_open, progress(find_candidates(load, len(groups)), "Comparing"))
    pairs_per_round = core_count(jobs) * TASKS_PER_CORE * PAIRS_PER_TASK
    with threadpool_limits(1, "blas"):  # its own threads would compete with ours
        while pairs := list(itertools.islice(waiting, pairs_per_round)):
            tasks = [pairs[start : start + PAIRS_PER_TASK] for start in range(0, len(pairs), PAIRS_PER_TASK)]
            verdicts = list(itertools.chain.from_iterable(parallel_map(compare, tasks, jobs, threads=True)))
            for pair, overlaps in zip(pairs, verdicts, strict=True):
                if not is_open(pair):
                    continue
                if overlaps:
                    groups.merge(pair.first, pair.second)
                else:
                    false_candidates[pair.first] += 1
                    false_candidates[pair.second] += 1


def find_groups(load: Loader, number: int, jobs: int | None, *labellings: Iterable[str]) -> list[list[int]]:
    """The sorted indices of each group of pictures that overlap, or that share a label which is not empty."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and a rerun does not need it

    groups = DisjointSet(range(number))
    for labels in labellings:
        _merge_equal(groups, labels)
    if number > 1:
        _merge_overlapping(groups, load, jobs)
    return sorted(sorted(members) for members in groups.subsets())


def group_sources(
    dataset: Path, sources: Sequence[Source], jobs: int | None, folders: Iterable[str] = ()
) -> list[list[int]]:
    """`find_groups` for sources with fingerprints. Those with the same entry in `folders` are joined too."""
    paths = [fingerprint_path(dataset, source.image_sha256) for source in sources]
    pixels = [source.pixels_sha256 for source in sources]
    return find_groups(lambda index: read_fingerprint(paths[index]), len(sources), jobs, folders, pixels)


def update_groups(manifest: Manifest, group_by: str, jobs: int | None) -> None:
    """Set each source's group, which is known by its first name. Does nothing if no picture has changed."""
    names = sorted(manifest.sources)
    sources = [manifest.sources[name] for name in names]
    key = key_of(group_by, [(name, manifest.sources[name].image_sha256) for name in names])
    if manifest.keys.get("groups") == key and all(source.group for source in sources):
        return
    if group_by == "none":
        groups = [[index] for index in range(len(names))]
    else:
        folders = map(posixpath.dirname, names) if group_by == "folder" else ()
        groups = group_sources(manifest.folder, sources, jobs, folders)
    for members in groups:
        for index in members:
            sources[index].group = names[members[0]]
    manifest.keys["groups"] = key
