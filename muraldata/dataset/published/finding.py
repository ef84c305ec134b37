"""Which pictures a published set has in each split, and which drawing and masks go with each."""

import dataclasses
import itertools
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.messages import count, log
from muraldata.dataset.published.flists import read_flist
from muraldata.dataset.sources.layouts import LIST_SUFFIX, SPLIT_OF_WORD, Part, folder_parts, list_parts
from muraldata.dataset.storage.manifest import SPLITS, is_dataset
from muraldata.imaging.folders import folded, list_files, list_pictures, without_suffix
from muraldata.masks.files import MaskFile
from muraldata.masks.pairing import MaskSet
from muraldata.masks.settings import MaskSettings

_ROLE_SUFFIX = re.compile(r"[_-]?(mask|edge|line)s?\d*$")  # as in a_mask.png and a_mask001.png
_NOUNS = {"lines": "drawing", "edges": "drawing", "masks": "mask", "damage": "damage mask"}

Parts = dict[tuple[str, str], Path]  # by split and role, the folder or the list


@dataclass(frozen=True)
class Entry:
    """One picture of the set."""

    split: str
    image: Path
    drawing: Path | None = None
    mask: MaskFile | None = None
    damage: MaskFile | None = None


@dataclass
class Contents:
    """Keys are `<split>/<file name>`."""

    entries: dict[str, Entry] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    training_masks: Path | None = None

    def unused_key(self, file: str) -> str:
        """A picture that is listed again becomes a_2.png, a_3.png and so on."""
        stem, suffix = os.path.splitext(file)
        keys = itertools.chain([file], (f"{stem}_{number}{suffix}" for number in itertools.count(2)))
        return next(key for key in keys if key not in self.entries and key not in self.failed)


def _by_split_and_role(parts: list[Part], source: Path) -> Parts:
    """A part whose name gives no split is for the split that the set's own folder is named after, or else for test."""
    unnamed_split = SPLIT_OF_WORD.get(source.resolve().name.lower(), "test")
    named = {(part.split, part.role) for part in parts}
    has_splits = any(part.split for part in parts if part.role == "images")
    chosen: Parts = {}
    for part in parts:
        if not part.split and ((unnamed_split, part.role) in named or (has_splits and part.role == "images")):
            continue
        key = (part.split or unnamed_split, part.role)
        if key in chosen:
            raise MuralError(
                f"Both {chosen[key]} and {source / part.path} could be the {' '.join(key)}. "
                "Give the folder or the .flist file of one set, or move the other away."
            )
        chosen[key] = source / part.path
    return chosen


def _with_bare_splits(folders: list[Part]) -> list[Part]:
    """Pictures may lie in test/ itself, with no images/ in between."""
    has_images = {part.split for part in folders if part.role == "images"}
    bare = [dataclasses.replace(part, role="images") for part in folders if not part.role]
    return [part for part in folders if part.role] + [part for part in bare if part.split not in has_images]


def _family_of(flist: Path) -> Parts:
    """The lists beside it that are of the same set, or that name no set, as masks_test.flist."""
    if flist.suffix.lower() != LIST_SUFFIX:
        raise MuralError(f"{flist} is neither a folder nor a {LIST_SUFFIX} file.")
    (given,) = list_parts([flist.name])
    siblings = list_parts(sorted(os.listdir(flist.parent)))
    return _by_split_and_role([part for part in siblings if part.collection in (given.collection, "")], flist.parent)


def _find_parts(source: Path) -> Parts:
    """Folders such as test/images come first, since lists go stale when a set is moved."""
    if source.is_file():
        return _family_of(source)
    files = list_files(source, is_dataset)
    folders = folder_parts(files)
    lists = list_parts(files)
    has_split_folders = any(part.split and part.role == "images" for part in folders)
    parts = lists if lists and not has_split_folders else _with_bare_splits(folders)
    if not any(part.role == "images" for part in parts):
        raise MuralError(
            f"{source} has no train/, val/ or test/ with images/ or input/ in it, and no {LIST_SUFFIX} file of "
            "pictures. For a plain folder of photographs, use build-lines."
        )
    return _by_split_and_role(parts, source)


def _listed_names(paths: list[Path]) -> list[str]:
    """File names, with as many folders as it takes to tell different files apart."""
    distinct = set(paths)
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        name_of = {path: "/".join(path.resolve().parts[1:][-depth:]) for path in distinct}
        if len(set(name_of.values())) == len(distinct):
            break
    return [name_of[path] for path in paths]


class _Split:
    """The files of one split. A picture may be listed several times, with another mask each."""

    def __init__(self, split: str, parts: Parts, source: Path, settings: MaskSettings) -> None:
        self.split = split
        self.parts = {role: path for (own_split, role), path in parts.items() if own_split == split}
        self.source = source
        self.settings = settings
        self.causes: dict[int, str] = {}  # by the picture's index
        place = self.parts["images"]
        if place.is_dir():
            inner = {path.resolve() for path in self.parts.values()}
            files = list_files(place, inner.__contains__)
            self.names = sorted(set(files) & set(list_pictures(place)))
            self.images = [place / name for name in self.names]
        else:
            self.images = read_flist(place, source)
            self.names = _listed_names(self.images) if self.images else []

    def _files(self, role: str) -> list[MaskFile]:
        """For drawings, only the paths and names are of use."""
        place = self.parts[role]
        settings = self.settings if role == "masks" else MaskSettings()
        if not place.is_dir():
            return [MaskFile(path, settings, path.name) for path in read_flist(place, self.source)]
        if role in ("lines", "edges"):
            return [MaskFile(place / file, settings, file) for file in list_pictures(place)]
        return MaskSet.open(place, settings).masks

    def _in_order(self, role: str, files: list[MaskFile]) -> dict[int, MaskFile]:
        """As EdgeConnect and MuralNet pair them. Only masks may be more than the pictures."""
        if len(files) < len(self.images) or (len(files) > len(self.images) and role != "masks"):
            raise MuralError(
                f"{self.parts[role]} has {count(len(files), _NOUNS[role])} for {count(len(self.images), 'picture')}, "
                "so they cannot be paired in order. Give each picture one, best under the picture's own name."
            )
        return dict(enumerate(files[: len(self.images)]))

    def partners(self, role: str) -> dict[int, MaskFile]:
        """By the picture's index. Folders pair by name if any names agree, and lists by their order."""
        if role not in self.parts or not self.images:
            return {}
        place = self.parts[role]
        files = self._files(role)
        if not place.is_dir():
            return self._in_order(role, files) if files else {}

        named = defaultdict(list)
        stems = {folded(without_suffix(name)) for name in self.names}
        for file in files:
            stem = folded(without_suffix(file.name))
            named[stem if stem in stems else _ROLE_SUFFIX.sub("", stem)].append(file)
        if stems.isdisjoint(named):
            paired = self._in_order(role, files)
            log.info("The files in %s have other names than the pictures, so they are paired in sorted order.", place)
            return paired

        paired = {}
        for index, name in enumerate(self.names):
            found = named.get(folded(without_suffix(name)), [])
            if len(found) == 1:
                paired[index] = found[0]
            elif found:
                self.causes[index] = f"its {_NOUNS[role]} could be {found[0]} and {found[1]}; keep one"
            elif role != "damage":
                self.causes[index] = f"no {_NOUNS[role]} named {without_suffix(name)}.* in {place}"
        return paired

    def add_to(self, contents: Contents) -> None:
        drawings = self.partners("lines" if "lines" in self.parts else "edges")  # beside lines, edges are Canny's
        masks = {} if self.split == "train" else self.partners("masks")
        damage = self.partners("damage")
        for index, (name, image) in enumerate(zip(self.names, self.images, strict=True)):
            file = contents.unused_key(f"{self.split}/{name}")
            if index in self.causes:
                contents.failed[file] = self.causes[index]
                continue
            drawing = drawings[index].path if drawings else None
            contents.entries[file] = Entry(self.split, image, drawing, masks.get(index), damage.get(index))


def find_contents(source: Path, settings: MaskSettings) -> Contents:
    parts = _find_parts(source)
    folder = source if source.is_dir() else source.parent
    contents = Contents(training_masks=parts.get(("train", "masks")))
    for split in SPLITS:
        if (split, "images") in parts:
            _Split(split, parts, folder, settings).add_to(contents)
    return contents
