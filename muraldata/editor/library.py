"""Which pictures the editor has been given, and where the layers of each are kept. It touches no other file."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.manifest import Manifest, is_dataset
from muraldata.editor.journal import Journal
from muraldata.imaging.folders import list_pictures

LAYER_NAMES = ("damage", "lines", "hints", "dabs")
SUFFIX = ".layers"
DATASET_FOLDER = "editor"
JOURNAL = ".journal"


@dataclass(frozen=True)
class Picture:
    name: str
    scan: Path
    folder: Path  # which one editor at a time may work in
    layers: dict[str, Path]
    journal: Path
    result_stem: Path  # the result's path without its suffix
    in_dataset: bool = False
    has_painters_lines: bool = False  # a drawing that was imported, and not extracted

    @functools.cached_property
    def id(self) -> str:
        """The same at each start, so that a browser can send the strokes that a killed server missed."""
        return key_of(ascii(self.layers["damage"].resolve()))

    @property
    def was_interrupted(self) -> bool:
        """True if a killed editor left edits that are not yet in the layers' files."""
        return bool(Journal(self.journal).entries)

    @property
    def is_begun(self) -> bool:
        return self.layers["damage"].exists()


def _folder_beside(path: Path) -> Path:
    if path.name in ("", ".."):
        path = path.resolve()
    return path.parent / (path.name + SUFFIX)


def _alone(scan: Path, name: str) -> Picture:
    folder = _folder_beside(scan)
    layers = {layer: folder / f"{layer}.png" for layer in LAYER_NAMES}
    return Picture(name, scan, folder, layers, folder / JOURNAL, folder / "restored")


def _among_others(scan: Path, folder: Path, name: str) -> Picture:
    """A folder for each layer, as `restore` takes them for a folder of scans."""
    layers = {layer: folder / layer / f"{name}.png" for layer in LAYER_NAMES}
    return Picture(name, scan, folder, layers, folder / JOURNAL / name, folder / "restored" / name)


def _has_work(picture: Picture) -> bool:
    return picture.journal.exists() or any(path.exists() for path in picture.layers.values())


def _single(scan: Path, chosen: Path | None) -> Picture:
    """Work that was begun on the scan's folder goes on."""
    if chosen:  # which other scans may share
        return _among_others(scan, chosen, scan.name)
    alone = _alone(scan, scan.name)
    if _has_work(alone):
        return alone
    for parent in scan.absolute().parents:
        picture = _among_others(scan, _folder_beside(parent), scan.absolute().relative_to(parent).as_posix())
        if _has_work(picture):
            return picture
    return alone


def _in_folder(scans: Path, chosen: Path | None) -> list[Picture]:
    """Work that was begun on a single scan goes on."""
    folder = chosen or _folder_beside(scans)
    pictures = []
    for name in list_pictures(scans):
        scan = scans / name
        is_layer = any(parent.suffix == SUFFIX for parent in Path(name).parents)
        if is_layer or scan.resolve().is_relative_to(folder.resolve()):
            continue
        alone = _alone(scan, name)
        pictures.append(alone if not chosen and _has_work(alone) else _among_others(scan, folder, name))
    if not pictures:
        raise MuralError(f"{scans} holds no pictures outside the layers' own folder, {folder}.")
    return pictures


def _in_dataset(dataset: Path, chosen: Path | None) -> list[Picture]:
    manifest = Manifest.load(dataset)
    manifest.require_sources()
    imported = bool(manifest.settings.get("imported_lines"))
    pictures = []
    for name in sorted(manifest.sources):
        own = _among_others(manifest.path("images", name), chosen or dataset / DATASET_FOLDER, name)
        layers = own.layers | {"lines": manifest.path("lines", name), "damage": manifest.path("damage", name)}
        pictures.append(replace(own, layers=layers, in_dataset=True, has_painters_lines=imported))
    return pictures


def find_pictures(path: Path, layers_folder: Path | None) -> list[Picture]:
    if is_dataset(path):
        return _in_dataset(path, layers_folder)
    if path.is_dir():
        return _in_folder(path, layers_folder)
    return [_single(existing_file(path, "scan, folder or dataset"), layers_folder)]
