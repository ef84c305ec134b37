"""The names by which published inpainting sets say what a folder or a list holds."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from muraldata.imaging.folders import looks_like_picture

SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ROLE_OF_WORD = {
    **dict.fromkeys(("images", "image", "imgs", "img", "input", "inputs", "gt"), "images"),
    **dict.fromkeys(("lines", "line"), "lines"),
    **dict.fromkeys(("edges", "edge"), "edges"),
    **dict.fromkeys(("masks", "mask"), "masks"),
    "damage": "damage",
    "damaged": "damaged",  # of an export: pictures with white holes, which nothing here reads
}
LIST_SUFFIX = ".flist"


@dataclass(frozen=True, order=True)
class Part:
    """A folder or a list that holds one kind of file."""

    path: str  # below the set's folder
    collection: str  # the rest of its path or name, which tells two sets in one folder apart
    split: str  # "" if its name gives none
    role: str  # "" for a split's own folder


def _folder_part(folder: str) -> Part | None:
    """From the outermost name that is a split or a role, and the next if that is the other: test/masks, masks/test."""
    names = folder.split("/")
    for depth, name in enumerate(map(str.lower, names)):
        if name not in SPLIT_OF_WORD and name not in ROLE_OF_WORD:
            continue
        inner = names[depth + 1].lower() if depth + 1 < len(names) else ""
        if name in SPLIT_OF_WORD:
            split, role = SPLIT_OF_WORD[name], ROLE_OF_WORD.get(inner, "")
        else:
            split, role = SPLIT_OF_WORD.get(inner, ""), ROLE_OF_WORD[name]
        end = depth + 2 if split and role else depth + 1
        return Part("/".join(names[:end]), "/".join(names[:depth]), split, role)
    return None


def folder_parts(files: Iterable[str]) -> list[Part]:
    folders = {posixpath.dirname(file) for file in files if looks_like_picture(file) or file.endswith(".json")}
    return sorted({part for part in map(_folder_part, folders) if part})


def _list_part(file: str) -> Part:
    """From the words of its path, as in places2_edges_train.flist and flist/train/edges.flist."""
    words = re.findall(r"[^\W_]+", file.lower().removesuffix(LIST_SUFFIX))
    own_words = re.findall(r"[^\W_]+", posixpath.basename(file).lower().removesuffix(LIST_SUFFIX))
    splits = [SPLIT_OF_WORD[word] for word in words if word in SPLIT_OF_WORD]
    roles = [ROLE_OF_WORD[word] for word in words if word in ROLE_OF_WORD]
    others = [word for word in own_words if word not in SPLIT_OF_WORD and word not in ROLE_OF_WORD]
    return Part(file, " ".join(others), splits[-1] if splits else "", roles[-1] if roles else "images")


def list_parts(files: Iterable[str]) -> list[Part]:
    return [_list_part(file) for file in files if file.lower().endswith(LIST_SUFFIX)]


def signs_of_a_published_set(files: list[str], split_is_given: bool) -> list[str]:
    """The folders or lists which show that `files` are more than photographs. Empty if nothing does."""
    collections = defaultdict(list)
    for part in folder_parts(files):
        if part.role not in ("damage", "damaged"):  # as likely a folder of photographs
            collections[part.collection].append(part)
    for parts in collections.values():
        pictures = [part for part in parts if part.role in ("images", "")]
        if pictures and len(pictures) < len(parts):
            return [part.path for part in parts if part not in pictures]
        is_split = len({part.split for part in pictures if part.split and part.role}) > 1
        if is_split and not split_is_given:
            return [part.path for part in pictures]
    return [] if split_is_given else [part.path for part in list_parts(files) if part.split]
