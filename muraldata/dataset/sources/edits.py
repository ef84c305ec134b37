"""Keeping each edited drawing with its picture.

An edited drawing is only ever renamed, and each place that it can be in says whose it is: lines/ by the manifest,
and set-aside/ by the start of the file's name. So a kill at any moment loses nothing.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from muraldata.base.files import sha256_of
from muraldata.base.messages import log
from muraldata.dataset.sources.layers import Job
from muraldata.dataset.storage.identity import hash_pixels_in
from muraldata.dataset.storage.manifest import IDENTITY_DIGITS, Manifest
from muraldata.dataset.storage.migrations import UNKNOWN_OWNER
from muraldata.imaging.folders import folded
from muraldata.lines.drawings import is_edited

SET_ASIDE = "set-aside"
MAX_LABEL_LENGTH = 50  # characters of the old name, so that the file's name stays within any limit


@dataclass(frozen=True)
class _Waiting:
    """An edited drawing without its picture."""

    path: Path
    owner: str  # one of `Source.identities`
    label: str


def _label(name: str) -> str:
    return PurePosixPath(name).name[:MAX_LABEL_LENGTH]


def _set_aside(manifest: Manifest, name: str, owner: str) -> Path:
    target = manifest.folder / SET_ASIDE / f"{owner[:IDENTITY_DIGITS]}-{_label(name)}.png"
    while target.exists():
        target = target.with_stem(target.stem + "_")
    target.parent.mkdir(exist_ok=True)
    os.replace(manifest.path("lines", name), target)
    return target


def _owner(manifest: Manifest, name: str, job: Job) -> str | None:
    """Whose edited drawing lies under the name that `job` is to take. None if it is meant for that photograph."""
    noted = manifest.left_drawings.get(name)
    if noted not in (None, UNKNOWN_OWNER):
        return noted
    if pixels := hash_pixels_in(manifest.path("images", name)):  # a kill or a lost manifest left no record
        return pixels
    if noted is None:  # the user has put it there
        return None
    # Format 1 kept no owner. Only a photograph that had left by then can be it.
    file_hash = sha256_of(job.path)
    left_later = any(source.sha256 == file_hash for source in manifest.departed)
    return None if file_hash in manifest.past_splits and not left_later else UNKNOWN_OWNER


def make_room(manifest: Manifest, jobs: Iterable[Job]) -> list[Path]:
    """Set aside the edited drawings whose names arrivals are to take, and return where they now are."""
    left_names = {folded(name): name for name in manifest.left_drawings}
    moved = []
    for job in jobs:
        if job.known:
            continue
        name = left_names.get(folded(job.name), job.name)
        if is_edited(manifest.path("lines", name)) and (owner := _owner(manifest, name, job)):
            moved.append(_set_aside(manifest, name, owner))
        manifest.left_drawings.pop(name, None)
    return moved


def _waiting(manifest: Manifest) -> list[_Waiting]:
    waiting = [
        _Waiting(manifest.path("lines", name), owner[:IDENTITY_DIGITS], _label(name))
        for name, owner in manifest.left_drawings.items()
    ]
    for path in sorted((manifest.folder / SET_ASIDE).glob("*.png")):
        owner, _, label = path.stem.partition("-")
        waiting.append(_Waiting(path, owner, label))
    return [drawing for drawing in waiting if drawing.path.exists()]


def return_drawings(manifest: Manifest) -> None:
    """Give each waiting drawing to the source that is its picture, unless that has an edited one of its own."""
    names_with = defaultdict(list)
    for name, source in manifest.sources.items():
        for identity in source.identities:
            names_with[identity].append(name)

    for drawing in _waiting(manifest):
        free = [name for name in names_with[drawing.owner] if not is_edited(manifest.path("lines", name))]
        if not free:
            continue
        # Among exact copies, one that has just arrived comes first, and then one of the same name.
        _, _, name = min((bool(manifest.sources[name].split), _label(name) != drawing.label, name) for name in free)
        os.replace(drawing.path, manifest.path("lines", name))
        manifest.sources[name].edited = True
        log.info("The edited drawing of %s has followed it to %s.", drawing.label, manifest.path("lines", name))
    manifest.left_drawings = {
        name: owner for name, owner in manifest.left_drawings.items() if manifest.path("lines", name).exists()
    }
