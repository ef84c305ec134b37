"""The masks that a user gives, as a folder or as one file, and the pictures that they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, existing_file
from muraldata.base.messages import log
from muraldata.imaging.files import PictureError
from muraldata.imaging.folders import FORMATS, folded, list_files, looks_like_picture, without_suffix
from muraldata.masks.annotations import read_annotations
from muraldata.masks.files import MaskFile
from muraldata.masks.settings import MaskSettings


@dataclass(frozen=True)
class Pairing:
    masks: dict[str, MaskFile]  # by picture; one with no mask is in neither this nor `failed`
    failed: dict[str, str]  # picture: why its mask is in doubt
    strays: list[MaskFile]  # masks of none of the pictures


def _is_json(file: PathLike) -> bool:
    return Path(file).suffix.lower() == ".json"


def _annotated(path: Path, name: str, settings: MaskSettings) -> list[MaskFile] | None:
    annotations = read_annotations(path)
    if annotations is None:
        return None
    return [MaskFile(path, settings, one.picture if one.format == "COCO" else name, one) for one in annotations]


def _masks_in_file(path: Path, settings: MaskSettings) -> list[MaskFile]:
    if not _is_json(path):
        return [MaskFile(path, settings, path.name)]
    masks = _annotated(path, path.name, settings)
    if masks is None:
        raise PictureError(path, "it holds neither LabelMe's `shapes` nor COCO's `images` and `annotations`")
    return masks


def _file_name(file: str) -> str:
    return folded(PurePosixPath(file).name)


def _masks_in_folder(folder: Path, settings: MaskSettings) -> list[MaskFile]:
    files = list_files(folder)
    masks = [mask for file in filter(_is_json, files) for mask in _annotated(folder / file, file, settings) or []]
    pictures = list(filter(looks_like_picture, files))
    annotated = {_file_name(mask.annotation.picture) for mask in masks if mask.annotation}
    if annotated & set(map(_file_name, pictures)):
        log.info("%s holds annotated pictures, so only its JSON files are read as masks.", folder)
    else:
        masks += [MaskFile(folder / file, settings, file) for file in pictures]
    if not masks:
        raise MuralError(f"{folder} holds no masks. Put {FORMATS} files in it, or LabelMe or COCO annotations.")
    return masks


def _require_labels(masks: Iterable[MaskFile], wanted: Sequence[str]) -> None:
    known = {label for mask in masks if mask.annotation for label in mask.annotation.labels}
    for label in wanted:
        if not known:
            raise SettingError("--label chooses among LabelMe or COCO annotations, and the masks have none.")
        if label not in known:
            raise SettingError(f"No annotation has the label '{label}'. Choose from: {', '.join(sorted(known))}.")


def _folders_agree(picture: str, mask: MaskFile) -> bool:
    """A COCO file counts its paths from a folder of its own choice, so one path need only end in the other."""
    ours = PurePosixPath(folded(picture)).parent.parts
    theirs = PurePosixPath(folded(mask.name)).parent.parts
    if mask.is_part_of_file:
        return all(one == other for one, other in zip(ours[::-1], theirs[::-1], strict=False))
    return ours == theirs


def _best_named(picture: str, masks: Sequence[MaskFile]) -> list[MaskFile]:
    """For a.jpg, the masks a.jpg.* if there are any, or else a.jpg itself, or else a.*. The nearest path wins."""

    def rank(mask: MaskFile) -> tuple[bool, bool, bool]:
        return (
            without_suffix(_file_name(mask.name)) == _file_name(picture),
            _file_name(mask.name) == _file_name(picture),
            PurePosixPath(folded(mask.name)).parent == PurePosixPath(folded(picture)).parent,
        )

    best = max(map(rank, masks), default=None)
    return [mask for mask in masks if rank(mask) == best]


class MaskSet:
    """The masks in a folder of pictures and JSON files, in a COCO file, or in any one mask file."""

    def __init__(self, path: Path, masks: list[MaskFile]) -> None:
        self.path = path
        self.masks = masks
        self._by_stem = defaultdict(list)
        for mask in masks:
            self._by_stem[without_suffix(_file_name(mask.name))].append(mask)

    @classmethod
    def open_all(cls, paths: Iterable[PathLike], settings: MaskSettings) -> list["MaskSet"]:
        """As `open`, for sets that will be joined: a label need be in only one of them."""
        settings = MaskSettings.part_of(settings)
        sets = []
        for path in map(Path, paths):
            if path.is_dir():
                sets.append(cls(path, _masks_in_folder(path, settings)))
            else:
                sets.append(cls(path, _masks_in_file(existing_file(path, "mask file or folder"), settings)))
        _require_labels((mask for one in sets for mask in one.masks), settings.label)
        return sets

    @classmethod
    def open(cls, path: PathLike, settings: MaskSettings) -> "MaskSet":
        """Reads every JSON file, and no picture. Raises MuralError for a damaged one, or for an unknown label."""
        return cls.open_all([path], settings)[0]

    def _named_like(self, picture: str) -> list[MaskFile]:
        name = _file_name(picture)
        return [mask for stem in {name, without_suffix(name)} for mask in self._by_stem.get(stem, [])]

    def _candidates(self, picture: str) -> list[MaskFile]:
        return _best_named(picture, [mask for mask in self._named_like(picture) if _folders_agree(picture, mask)])

    def _in_doubt(self, masks: Sequence[MaskFile]) -> str:
        return f"its mask could be {' and '.join(sorted(mask.name for mask in masks))} in {self.path}; keep one"

    def pair(self, pictures: Iterable[str]) -> Pairing:
        """Pair by name, whatever the suffix. `pictures` are paths below their folder, with forward slashes."""
        candidates = {picture: self._candidates(picture) for picture in pictures}
        claims = defaultdict(set)  # for each mask, the folders of the pictures that it fits
        for picture, found in candidates.items():
            for mask in found:
                claims[mask].add(PurePosixPath(folded(picture)).parent)

        masks = {}
        failed = {}
        for picture, found in candidates.items():
            if len(found) > 1:
                failed[picture] = self._in_doubt(found)
            elif found:
                mask = found[0]
                own_folder = PurePosixPath(folded(mask.name)).parent
                if len(claims[mask]) == 1 or PurePosixPath(folded(picture)).parent == own_folder:
                    masks[picture] = mask
                elif own_folder not in claims[mask]:
                    failed[picture] = f"{mask} fits pictures in several folders; give its file_name the folder too"
        return Pairing(masks, failed, [mask for mask in self.masks if mask not in claims])

    def only_for(self, picture: PathLike) -> MaskFile:
        """The mask of one scan. A file with a single mask may have any name."""
        if len(self.masks) == 1 and self.path.is_file():
            return self.masks[0]
        path = Path(picture).absolute().as_posix()
        found = self._candidates(path) or _best_named(path, self._named_like(path))
        if not found:
            raise MuralError(f"{self.path} has no mask for a picture named {without_suffix(Path(picture).name)}.*")
        if len(found) > 1:
            raise PictureError(picture, self._in_doubt(found))
        return found[0]
