"""manifest.json: what a dataset folder holds and how it was made. docs/format.md describes each field."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, write_json
from muraldata.base.seeds import key_of
from muraldata.lines.settings import LineSettings

FORMAT, FORMAT_VERSION = "muraldata-dataset", 1
FILE_NAME = "manifest.json"
SPLITS = ("train", "val", "test")
LAYERS = ("images", "lines", "sketches")


@dataclass
class Source:
    file: str  # below RAW
    sha256: str
    width: int
    height: int
    image_sha256: str
    drawn_with: str
    sketched_with: list[float]
    sketch_sha256: str
    stamp: list[int] | None
    edited: bool = False
    lines_sha256: str = ""  # as `augment` last saw the drawing
    lines_stamp: list[int] | None = None
    group: str = ""
    split: str = ""

    @property
    def identities(self) -> set[str]:
        """Short hashes by which a checkpoint knows that it has seen this picture."""
        return {self.sha256[:12], self.image_sha256[:12]}


@dataclass
class Shard:
    file: str  # below shards/
    part: str  # a split, or for masks a bucket
    count: int
    bytes: int
    sha256: str


@dataclass
class Manifest:
    folder: Path
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, dict[str, str]] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    too_small: list[str] = field(default_factory=list)
    past_splits: dict[str, str] = field(default_factory=dict)  # by file hash: a returning photograph keeps its split
    keys: dict[str, str] = field(default_factory=dict)  # what each finished step was made from
    shards: list[Shard] = field(default_factory=list)
    masks: list[Shard] = field(default_factory=list)

    @classmethod
    def load(cls, folder: PathLike) -> "Manifest":
        path = Path(folder) / FILE_NAME
        if not path.is_file():
            raise MuralError(
                f"{folder} is not a dataset yet. Run: muraldata build-lines RAW {shlex.quote(str(folder))}"
            )
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("format") != FORMAT:
                raise ValueError("another format")
            if (stored_version := stored.pop("format_version")) > FORMAT_VERSION:
                raise MuralError(f"{folder} has format version {stored_version}, which needs a newer muraldata.")
            stored["sources"] = {name: Source(**source) for name, source in stored["sources"].items()}
            for kind in ("shards", "masks"):
                stored[kind] = [Shard(**shard) for shard in stored[kind]]
            manifest = cls(Path(folder), **stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise MuralError(f"{path} is damaged, or was not written by muraldata ({error}).") from None
        for name in (*manifest.sources, *(shard.file for shard in manifest.shards + manifest.masks)):
            if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
                raise MuralError(f"{path} names a file outside the dataset: {name}")
        return manifest

    def save(self) -> None:
        stored = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "folder"}
        stored["sources"] = {name: vars(source) for name, source in sorted(self.sources.items())}
        stored |= {kind: [vars(shard) for shard in stored[kind]] for kind in ("shards", "masks")}
        write_json(self.folder / FILE_NAME, {"format": FORMAT, "format_version": FORMAT_VERSION, **stored})

    def path(self, layer: str, name: str) -> Path:
        return layer_path(self.folder, layer, name)

    def shard_path(self, shard: Shard) -> Path:
        return self.folder / "shards" / shard.file

    def command(self, words: str) -> str:
        """A command line that works on this dataset; `{}` stands for its folder."""
        return "muraldata " + words.format(shlex.quote(str(self.folder)))

    def names_in(self, split: str) -> list[str]:
        return sorted(name for name, source in self.sources.items() if source.split == split)

    def sample_counts(self) -> dict[str, int]:
        return {split: sum(shard.count for shard in self.shards if shard.part == split) for split in SPLITS}

    def duplicate_groups(self) -> list[list[str]]:
        sizes = Counter(source.group for source in self.sources.values())
        groups: dict[str, list[str]] = {group: [] for group, size in sizes.most_common() if size > 1}
        for name, source in sorted(self.sources.items()):
            groups.get(source.group, []).append(name)
        return list(groups.values())

    @property
    def line_settings(self) -> LineSettings:
        return LineSettings.parse(self.settings["lines"])

    def sources_key(self) -> str:
        return key_of(
            sorted((n, s.image_sha256, s.drawn_with, s.sketched_with, s.split) for n, s in self.sources.items())
        )

    def require_sources(self) -> None:
        if self.keys.get("build") != self.sources_key():
            raise MuralError(f"build-lines has not finished in {self.folder}. Run the same build-lines command again.")

    def require_shards(self) -> None:
        self.require_sources()
        if not self.shards or not self.masks:
            raise MuralError(f"{self.folder} has no samples yet. Run: {self.command('augment {} --target N')}")
        if self.keys.get("augment") != self.keys["build"]:
            raise MuralError(f"The sources or drawings in {self.folder} have changed. Run the augment command again.")


def layer_path(folder: Path, layer: str, name: str) -> Path:
    return folder / layer / f"{name}.png"


def is_dataset(folder: Path) -> bool:
    path = folder / FILE_NAME
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(100)


@contextmanager
def editing(folder: PathLike) -> Iterator[Manifest]:
    if not is_dataset(Path(folder)):
        Manifest.load(folder)  # says what is wrong, before the lock would create the folder
    with locked(Path(folder)):
        yield Manifest.load(folder)
