"""Photographs that leave, and come back under any name, in any file format, or recompressed.

A photograph whose file is gone or changed departs, and every new or changed file is an arrival. Renaming, swapping
and saving again are thus one case: an arrival that is recognised takes over the hashes of the picture that departed,
and with them its split and its edits.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np

from muraldata.dataset.sources.alignment import is_copy
from muraldata.dataset.sources.duplicates import group_sources
from muraldata.dataset.sources.fingerprints import fingerprint_path, is_whole_fingerprint, read_fingerprint
from muraldata.dataset.storage.manifest import EDITABLE_LAYERS, SPLITS, Manifest, Source
from muraldata.lines.drawings import is_edited

THUMBNAIL_PX = 16


def _thumbnail(grey: np.ndarray) -> np.ndarray:
    """A unit vector, whose dot product with another is their correlation."""
    pixels = cv2.resize(grey, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    pixels -= pixels.mean()
    return pixels / (np.linalg.norm(pixels) + 1e-6)


def _stored_grey(dataset: Path, source: Source) -> np.ndarray:
    return read_fingerprint(fingerprint_path(dataset, source.image_sha256)).grey


def _has_fingerprint(dataset: Path, source: Source) -> bool:
    return is_whole_fingerprint(fingerprint_path(dataset, source.image_sha256))


class KnownPictures:
    """Sources to look up by their pixels."""

    def __init__(self, dataset: Path, sources: Iterable[Source]) -> None:
        self._dataset = dataset
        self._by_hash: dict[str, list[Source]] = defaultdict(list)
        self._by_size: dict[tuple[int, int], list[Source]] = defaultdict(list)
        self._thumbnails: dict[tuple[int, int], np.ndarray] = {}  # (N, 256) for the N sources of a size
        for source in sources:
            for digest in source.hashes:
                self._by_hash[digest].append(source)
            if _has_fingerprint(dataset, source):
                self._by_size[source.height, source.width].append(source)

    def matching(self, pixels_sha256: str, size: tuple[int, int], load_grey: Callable[[], np.ndarray]) -> list[Source]:
        """The sources with these pixels, or else the one of which this is a recompressed copy, or else none."""
        if pixels_sha256 in self._by_hash:
            return self._by_hash[pixels_sha256]
        if size not in self._by_size:
            return []
        sources = self._by_size[size]
        if size not in self._thumbnails:
            self._thumbnails[size] = np.stack([_thumbnail(_stored_grey(self._dataset, source)) for source in sources])
        grey = load_grey()
        nearest = sources[int(np.argmax(self._thumbnails[size] @ _thumbnail(grey)))]
        return [nearest] if is_copy(grey, _stored_grey(self._dataset, nearest)) else []


def retire(manifest: Manifest, names: list[str], keep_copies_of: set[str]) -> None:
    """Take sources out of the dataset, and delete their files. An edited one stays, with a note of its owner.

    Args:
        manifest: Saved before any file is deleted, so that a kill leaves the build marked as unfinished.
        names: The sources that depart.
        keep_copies_of: Files below RAW that are still there. If one is unreadable, our copy may be the last good one.
    """
    if not names:
        return
    manifest.keys.pop("build", None)
    manifest.save()
    for name in names:
        manifest.drop_own_mask(name)
        source = manifest.sources.pop(name)
        manifest.departed.append(source)
        if source.split:
            manifest.past_splits |= dict.fromkeys(source.hashes, source.split)
        for layer in EDITABLE_LAYERS:
            if is_edited(manifest.path(layer, name)):
                manifest.left_edits(layer)[name] = source.pixels_sha256 or source.sha256
            else:
                manifest.path(layer, name).unlink(missing_ok=True)
        manifest.path("sketches", name).unlink(missing_ok=True)
        if source.file not in keep_copies_of:
            manifest.path("images", name).unlink(missing_ok=True)
    manifest.save()


def arrivals(manifest: Manifest) -> dict[str, Source]:
    """The sources that have come since build-lines last finished."""
    return {name: source for name, source in sorted(manifest.sources.items()) if not source.split}


def earlier_split(manifest: Manifest, source: Source) -> str | None:
    past = (manifest.past_splits[digest] for digest in source.hashes if digest in manifest.past_splits)
    return source.split or next(past, None)


def recognise_arrivals(manifest: Manifest) -> None:
    """Give each arrival the hashes of the departed picture that it is, which then counts as departed no more."""
    new = arrivals(manifest)
    if not new:
        return
    departed = KnownPictures(manifest.folder, manifest.departed)
    returned = set()
    for source in new.values():
        load_grey = functools.partial(_stored_grey, manifest.folder, source)
        for match in departed.matching(source.pixels_sha256, (source.height, source.width), load_grey):
            source.former_hashes += [digest for digest in match.hashes if digest not in source.hashes]
            returned.add(match.sha256)
    manifest.departed = [source for source in manifest.departed if source.sha256 not in returned]


def inherit_splits_by_overlap(manifest: Manifest, jobs: int | None) -> None:
    """A crop or resized copy of a departed picture takes its split, since a model may have trained on that."""
    new = [source for source in arrivals(manifest).values() if not earlier_split(manifest, source)]
    if not new:
        return
    departed = [source for source in manifest.departed if source.split and _has_fingerprint(manifest.folder, source)]
    if not departed:
        return
    sources = new + departed
    for members in group_sources(manifest.folder, sources, jobs):
        splits = [sources[index].split for index in members if index >= len(new)]
        for index in members:
            if splits and index < len(new):
                manifest.past_splits[sources[index].pixels_sha256] = min(splits, key=SPLITS.index)
