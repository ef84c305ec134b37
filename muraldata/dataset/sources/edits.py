"""Keeping each edited drawing and damage mask with its picture.

An edited file is only ever renamed, and each place that it can be in says whose it is: lines/ and damage/ by the
manifest, and set-aside/ by the start of the file's name. So a kill at any moment loses nothing.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from muraldata.base.files import replace_file, sha256_of
from muraldata.base.messages import log
from muraldata.dataset.sources.layers import Job
from muraldata.dataset.storage.identity import hash_pixels_in
from muraldata.dataset.storage.manifest import EDITABLE_LAYERS, IDENTITY_DIGITS, Manifest
from muraldata.dataset.storage.migrations import UNKNOWN_OWNER
from muraldata.imaging.folders import folded
from muraldata.lines.drawings import is_edited

SET_ASIDE = {"lines": "set-aside", "damage": "set-aside/damage"}
MAX_LABEL_LENGTH = 50  # characters of the old name, so that the file's name stays within any limit


@dataclass(frozen=True)
class _Waiting:
    """An edited file without its picture."""

    path: Path
    owner: str  # one of `Source.identities`
    label: str


def _label(name: str) -> str:
    return PurePosixPath(name).name[:MAX_LABEL_LENGTH]


def _set_aside(manifest: Manifest, layer: str, name: str, owner: str) -> Path:
    target = manifest.folder / SET_ASIDE[layer] / f"{owner[:IDENTITY_DIGITS]}-{_label(name)}.png"
    while target.exists():
        target = target.with_stem(target.stem + "_")
    target.parent.mkdir(parents=True, exist_ok=True)
    replace_file(manifest.path(layer, name), target)
    return target


def _owner(manifest: Manifest, layer: str, name: str, job: Job) -> str | None:
    """Whose edited file lies under the name that `job` is to take. None if it is meant for that photograph."""
    noted = manifest.left_edits(layer).get(name)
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


def make_room(manifest: Manifest, layer: str, jobs: Iterable[Job]) -> list[Path]:
    """Set aside the edited files whose names arrivals are to take, and return where they now are."""
    left = manifest.left_edits(layer)
    left_names = {folded(name): name for name in left}
    moved = []
    for job in jobs:
        if job.known:
            continue
        name = left_names.get(folded(job.name), job.name)
        if is_edited(manifest.path(layer, name)) and (owner := _owner(manifest, layer, name, job)):
            moved.append(_set_aside(manifest, layer, name, owner))
        left.pop(name, None)
    return moved


def _waiting(manifest: Manifest, layer: str) -> list[_Waiting]:
    waiting = [
        _Waiting(manifest.path(layer, name), owner[:IDENTITY_DIGITS], _label(name))
        for name, owner in manifest.left_edits(layer).items()
    ]
    for path in sorted((manifest.folder / SET_ASIDE[layer]).glob("*.png")):
        owner, _, label = path.stem.partition("-")
        waiting.append(_Waiting(path, owner, label))
    return [edit for edit in waiting if edit.path.exists()]


def return_edits(manifest: Manifest, layer: str) -> list[str]:
    """Give each waiting file to the source that is its picture, unless that has an edited one of its own.

    Returns:
        The sources that got one.
    """
    names_with = defaultdict(list)
    for name, source in manifest.sources.items():
        for identity in source.identities:
            names_with[identity].append(name)

    receivers = []
    for edit in _waiting(manifest, layer):
        free = [name for name in names_with[edit.owner] if not is_edited(manifest.path(layer, name))]
        if not free:
            continue
        # Among exact copies, one that has just arrived comes first, and then one of the same name.
        _, _, name = min((bool(manifest.sources[name].split), _label(name) != edit.label, name) for name in free)
        target = manifest.path(layer, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(edit.path, target)
        receivers.append(name)
        log.info("The edited %s of %s has followed it to %s.", EDITABLE_LAYERS[layer], edit.label, target)
    left = manifest.left_edits(layer)
    for name in [name for name in left if not manifest.path(layer, name).exists()]:
        del left[name]
    return receivers
