"""manifest.json: what a dataset folder holds and how it was made. docs/format.md describes each field."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, read_json, write_bytes, write_json
from muraldata.base.seeds import key_of
from muraldata.base.shell import shell_join
from muraldata.dataset.storage.identity import hash_pixels_in
from muraldata.dataset.storage.migrations import migrate
from muraldata.lines.settings import LineSettings

FORMAT = "muraldata-dataset"
FORMAT_VERSION = 2
FILE_NAME = "manifest.json"
SPARE_FILE = f".spare/{FILE_NAME}"
LOCATIONS_FILE = ".locations.json"
FINGERPRINTS = ".fingerprints"
SPLITS = ("train", "val", "test")
LAYERS = ("images", "lines", "sketches")  # every source has these
EDITABLE_LAYERS = {"lines": "drawing", "damage": "damage mask"}
IDENTITY_DIGITS = 12
_NOT_STORED = {"stored": False}
_IF_SET = {"stored": "if set"}  # most sources leave such a field at its default


class DamagedManifest(MuralError):
    """The manifest cannot be read, but build-lines can restore it."""


@dataclass(kw_only=True)
class Source:
    """One photograph, and the files made from it."""

    file: str  # below RAW
    sha256: str  # of that file
    stamp: list[int] | None = None
    width: int
    height: int
    pixels_sha256: str = ""  # format 1 has none
    former_hashes: list[str] = field(default_factory=list)  # from before it was saved again or recompressed
    image_sha256: str = ""  # of our PNG copy
    drawn_with: str = ""
    sketched_with: list[float] = field(default_factory=list)
    sketch_sha256: str = ""
    edited: bool = False
    lines_sha256: str = ""  # as `augment` last saw the drawing
    lines_stamp: list[int] | None = None
    damage_from: str | None = None  # stands for the supplied mask; "" if it has none, and None if that is not known yet
    has_no_data: bool = field(default=False, metadata=_IF_SET)  # part of the photograph is transparent
    damage_sha256: str = field(default="", metadata=_IF_SET)  # of its damage mask, as a command last saw it
    damage_stamp: list[int] | None = field(default=None, metadata=_IF_SET)
    damage_share: float = field(default=0.0, metadata=_IF_SET)
    drawn_around: str = field(default="", metadata=_IF_SET)  # the `damage_sha256` that its lines were drawn with
    mask_from: str = field(default="", metadata=_IF_SET)  # stands for the mask of a whole held-out picture
    mask_sha256: str = field(default="", metadata=_IF_SET)
    hole_share: float = field(default=0.0, metadata=_IF_SET)  # of that mask, among the valid pixels
    origin: str = field(default="", metadata=_IF_SET)  # the photograph that an imported picture shows, if another
    group: str = ""
    split: str = ""  # empty until build-lines has finished
    unhashed_copy: Path | None = field(default=None, metadata=_NOT_STORED)  # where to get a missing `pixels_sha256`

    def ensure_pixel_hash(self) -> None:
        if self.unhashed_copy and not self.pixels_sha256:
            self.pixels_sha256 = hash_pixels_in(self.unhashed_copy)
        self.unhashed_copy = None

    @property
    def hashes(self) -> list[str]:
        """Every hash that this picture has had, the most specific first."""
        self.ensure_pixel_hash()
        return [digest for digest in (self.sha256, self.pixels_sha256, *self.former_hashes) if digest]

    @property
    def identities(self) -> set[str]:
        """Short hashes, of the file and of the pixels, by which a checkpoint knows that it has seen this picture."""
        return {digest[:IDENTITY_DIGITS] for digest in self.hashes}

    @property
    def came_with_damage(self) -> bool:
        return bool(self.damage_from) or self.has_no_data

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def shorter_side(self) -> int:
        return min(self.width, self.height)


@dataclass
class Shard:
    file: str  # below shards/
    part: str  # a split, or for masks a bucket
    count: int
    bytes: int
    sha256: str


@dataclass
class Manifest:
    folder: Path = field(metadata=_NOT_STORED)
    settings: dict[str, Any] = field(default_factory=dict)  # what the files were made with
    options: dict[str, dict[str, Any]] = field(default_factory=dict)  # by command: what its next run starts from
    versions: dict[str, dict[str, str]] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    too_small: list[str] = field(default_factory=list)
    too_damaged: list[str] = field(default_factory=list)
    departed: list[Source] = field(default_factory=list)  # photographs that have left, and may return
    past_splits: dict[str, str] = field(default_factory=dict)  # by any of `Source.hashes`
    left_drawings: dict[str, str] = field(default_factory=dict)  # edited drawing: a hash of its departed picture
    left_damage: dict[str, str] = field(default_factory=dict)  # the same for edited damage masks
    keys: dict[str, str] = field(default_factory=dict)  # what each finished step was made from
    shards: list[Shard] = field(default_factory=list)
    masks: list[Shard] = field(default_factory=list)
    # By option, where to look for its file. These paths show the user's folders, so they have a file of their own.
    locations: dict[str, list[str]] = field(default_factory=dict, metadata=_NOT_STORED)

    @classmethod
    def load(cls, folder: PathLike, file_name: str = FILE_NAME) -> "Manifest":
        folder = Path(folder)
        path = folder / file_name
        try:
            manifest = cls._parse(json.loads(path.read_bytes()), folder)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            raise _unreadable(folder) from None

        shard_files = [shard.file for shard in manifest.shards + manifest.masks]
        for name in (*manifest.sources, *manifest.left_drawings, *manifest.left_damage, *shard_files):
            if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
                raise MuralError(f"{path} names a file outside the dataset: {name}")
        for name, source in manifest.sources.items():
            if not source.pixels_sha256:
                source.unhashed_copy = manifest.path("images", name)
        with suppress(FileNotFoundError, MuralError):  # a command that needs a lost location asks for it
            manifest.locations |= read_json(folder / LOCATIONS_FILE, "")
        return manifest

    @classmethod
    def _parse(cls, stored: dict[str, Any], folder: Path) -> "Manifest":
        if stored.pop("format") != FORMAT:
            raise ValueError("another format")
        version = stored.pop("format_version")
        if version > FORMAT_VERSION:
            raise MuralError(f"{folder} has format version {version}, which needs a newer muraldata.")
        migrate(stored, version, folder)
        stored["sources"] = {name: Source(**source) for name, source in stored["sources"].items()}
        stored["departed"] = [Source(**source) for source in stored.get("departed", [])]
        stored["shards"] = [Shard(**shard) for shard in stored["shards"]]
        stored["masks"] = [Shard(**shard) for shard in stored["masks"]]
        return cls(folder, **stored)

    def save(self) -> None:
        stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **_stored_fields(self)}
        stored["sources"] = {name: _stored_fields(source) for name, source in sorted(self.sources.items())}
        for name in ("departed", "shards", "masks"):
            stored[name] = [_stored_fields(record) for record in getattr(self, name)]
        if self.locations:
            write_json(self.folder / LOCATIONS_FILE, self.locations)
        else:
            (self.folder / LOCATIONS_FILE).unlink(missing_ok=True)
        write_json(self.folder / FILE_NAME, stored)
        write_bytes(self.folder / SPARE_FILE, (self.folder / FILE_NAME).read_bytes())

    def path(self, layer: str, name: str) -> Path:
        return layer_path(self.folder, layer, name)

    def left_edits(self, layer: str) -> dict[str, str]:
        """The edited files of a layer whose photographs have left, each with a hash of its picture."""
        return self.left_drawings if layer == "lines" else self.left_damage

    @property
    def is_imported(self) -> bool:
        return "import" in self.options

    @property
    def builder(self) -> str:
        """The command that makes this dataset's sources."""
        return "import" if self.is_imported else "build-lines"

    @property
    def splits(self) -> list[str]:
        """Those that the dataset is meant to have. A published set may lack any."""
        return [split for split in SPLITS if not self.is_imported or self.names_in(split)]

    @property
    def whole_splits(self) -> list[str]:
        """Those whose pictures are scored whole, with masks of their own, and which `augment` does not cut."""
        return [split for split in self.splits if self.is_imported and split != "train"]

    def drop_own_mask(self, name: str) -> None:
        source = self.sources[name]
        if source.mask_sha256:
            self.path("masks", name).unlink(missing_ok=True)
        source.mask_from = ""
        source.mask_sha256 = ""
        source.hole_share = 0.0

    def shard_path(self, shard: Shard) -> Path:
        return self.folder / "shards" / shard.file

    def locate(self, option: str) -> Path | None:
        """The file or folder that a remembered option names, if it is still to be found."""
        candidates = ((self.folder / place).resolve() for place in self.locations.get(option, []))
        return next((path for path in candidates if path.exists()), None)

    def command(self, words: str) -> str:
        """A command line that works on this dataset; `{}` stands for its folder."""
        return "muraldata " + words.format(shell_join(self.folder))

    def names_in(self, split: str) -> list[str]:
        return sorted(name for name, source in self.sources.items() if source.split == split)

    def sample_counts(self) -> dict[str, int]:
        cut = {split: sum(shard.count for shard in self.shards if shard.part == split) for split in SPLITS}
        return cut | {split: len(self.names_in(split)) for split in self.whole_splits}

    def groups(self) -> list[list[str]]:
        """The names in each group: a distinct painting, or with `--group-by folder` a folder of them."""
        members = defaultdict(list)
        for name, source in sorted(self.sources.items()):
            members[source.group].append(name)
        return list(members.values())

    def duplicate_groups(self) -> list[list[str]]:
        """The groups of several pictures, largest first."""
        return sorted((group for group in self.groups() if len(group) > 1), key=len, reverse=True)

    @property
    def line_settings(self) -> LineSettings:
        stored = self.settings["lines"]
        return LineSettings.parse(stored | {"weights": self.locate("weights") or stored["weights"]})

    def sources_key(self) -> str:
        made = []
        for name, source in sorted(self.sources.items()):
            entry = [name, source.image_sha256, source.drawn_with, source.sketched_with, source.split]
            made.append([*entry, source.drawn_around] if source.drawn_around else entry)
        return key_of(made)

    def require_sources(self) -> None:
        if self.keys.get("build") != self.sources_key():
            builder = self.builder
            raise MuralError(f"{builder} has not finished in {self.folder}. Run the same {builder} command again.")

    def require_shards(self) -> None:
        self.require_sources()
        if not self.shards or not self.masks:
            raise MuralError(f"{self.folder} has no samples yet. Run: {self.command('augment {} --target N')}")
        if self.keys.get("augment") != self.keys["build"]:
            raise MuralError(f"The sources or drawings in {self.folder} have changed. Run the augment command again.")


def _stored_fields(record: Manifest | Source | Shard) -> dict[str, Any]:
    stored = {}
    for entry in fields(record):
        value = getattr(record, entry.name)
        if not entry.metadata or (entry.metadata["stored"] and value != entry.default):
            stored[entry.name] = value
    return stored


def _unreadable(folder: Path) -> MuralError:
    path = folder / FILE_NAME
    build = f"muraldata build-lines RAW {shell_join(folder)}"
    if is_dataset(folder):
        state = "empty or damaged" if path.exists() else "missing"
        return DamagedManifest(
            f"{path} is {state}. To restore it, with the splits and edited drawings, run: {build} "
            "(or the import command that made it)"
        )
    if path.exists():
        return MuralError(f"{path} is empty, or was not written by muraldata. Delete it, or choose another folder.")
    return MuralError(f"{folder} is not a dataset yet. Run: {build}")


def layer_path(folder: Path, layer: str, name: str) -> Path:
    return folder / layer / f"{name}.png"


def is_dataset(folder: Path) -> bool:
    """True if muraldata made the folder, even if its manifest has since been damaged."""
    if (folder / SPARE_FILE).is_file() or (folder / FINGERPRINTS).is_dir():
        return True
    if not (folder / FILE_NAME).is_file():
        return False
    with (folder / FILE_NAME).open("rb") as file:
        start = file.read(100)
    return FORMAT.encode() in start or (not start and all((folder / layer).is_dir() for layer in LAYERS))


@contextmanager
def editing(folder: PathLike) -> Iterator[Manifest]:
    """The manifest of a dataset that no other command may change meanwhile."""
    if not is_dataset(Path(folder)):  # say so before the lock would create the folder
        raise _unreadable(Path(folder))
    with locked(Path(folder)):
        yield Manifest.load(folder)
