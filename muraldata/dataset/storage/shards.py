"""The HDF5 files. docs/format.md describes them for readers with h5py alone."""

import hashlib
import io
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import atomic
from muraldata.dataset.storage.manifest import Manifest, Shard
from muraldata.imaging.files import encode

SHARD_FORMAT_VERSION = 1
ROW_OVERHEAD_BYTES = 200  # the name, the variant and HDF5's own records
OPEN_FLAG_OFFSET = 20  # of the superblock's byte that HDF5 sets for as long as the file is open for writing
ROWS_AT_ONCE = 8  # a call to h5py costs as much as making half a sample
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)
_ROW_ARRAYS = ("image", "jpeg", "lines", "sketch", "valid", "mask")  # read a row at a time; the others are read whole
_OUR_NAMES = re.compile(r"(train-\d+|val-\d+|test-\d+|masks-\d+-\d+)-[0-9a-f]{16}\.h5")


@dataclass(frozen=True)
class Sample:
    image: np.ndarray  # (S, S, 3) uint8
    lines: np.ndarray  # (S, S) bool
    sketch: np.ndarray  # (S, S) bool
    source: str
    variant: int
    damage: np.ndarray | None  # (S, S) bool: where the photograph itself is damaged, if anywhere

    @property
    def valid(self) -> np.ndarray:
        """(S, S) bool: the pixels whose true colour is known."""
        return np.ones(self.lines.shape, bool) if self.damage is None else ~self.damage


def _packed_width(size: int) -> int:
    return math.ceil(size / 8)


def sample_bytes(size: int, codec: str, with_damage: bool = False) -> int:
    """Exact for raw, a generous guess for JPEG."""
    image_bytes = size * size * (3 if codec == "raw" else 1)
    layers = 3 if with_damage else 2
    return image_bytes + layers * size * _packed_width(size) + ROW_OVERHEAD_BYTES


class _FailsLater(io.FileIO):
    """Holds back a write error, such as a full disk, since HDF5 cannot close a file cleanly after one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data)
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)


@contextmanager
def _writing(path: Path, **attributes: Any) -> Iterator[h5py.File]:
    with atomic(path) as partial, _FailsLater(partial, "w+") as stream:
        with h5py.File(stream, "w") as file:
            file.attrs.update(format_version=SHARD_FORMAT_VERSION, **attributes)
            yield file
        if stream.error:
            raise stream.error


def _add_text(file: h5py.File, name: str, texts: Iterable[str]) -> None:
    file[name] = np.array([text.encode(errors="surrogateescape") for text in texts], "S")


def _write_raw(file: h5py.File, images: Iterator[np.ndarray], count: int, size: int) -> None:
    array = file.create_dataset("image", (count, size, size, 3), "u1")
    for start in range(0, count, ROWS_AT_ONCE):
        rows = np.stack(list(itertools.islice(images, ROWS_AT_ONCE)))
        array[start : start + len(rows)] = rows


def _write_jpeg(file: h5py.File, images: Iterator[np.ndarray]) -> None:
    jpegs = [encode(image, ".jpg", _JPEG) for image in images]
    file["jpeg"] = np.frombuffer(b"".join(jpegs), np.uint8)
    file["jpeg_offsets"] = np.cumsum([0, *map(len, jpegs)], dtype=np.int64)


def write_samples(path: Path, samples: Iterable[Sample], count: int, size: int, codec: str) -> None:
    """Write `count` samples. Their pictures are streamed, and the small layers are gathered meanwhile."""
    lines = np.empty((count, size, _packed_width(size)), np.uint8)
    sketches = np.empty_like(lines)
    damage = np.zeros(lines.shape, np.uint8)
    variants = np.empty(count, np.int32)
    sources = []

    def images() -> Iterator[np.ndarray]:
        for row, sample in enumerate(samples):
            lines[row] = np.packbits(sample.lines, axis=1)
            sketches[row] = np.packbits(sample.sketch, axis=1)
            if sample.damage is not None:
                damage[row] = np.packbits(sample.damage, axis=1)
            variants[row] = sample.variant
            sources.append(sample.source)
            yield sample.image

    with _writing(path, size=size, codec=codec) as file:
        if codec == "raw":
            _write_raw(file, images(), count, size)
        else:
            _write_jpeg(file, images())
        file["lines"] = lines
        file["sketch"] = sketches
        if damage.any():
            file["valid"] = ~damage
        file["variant"] = variants
        _add_text(file, "source", sources)


def write_masks(path: Path, packed: list[np.ndarray], splits: list[str], origins: list[str], bucket: str) -> None:
    masks = np.stack(packed)  # (N, S, ceil(S / 8))
    size = masks.shape[1]
    with _writing(path, size=size, bucket=bucket) as file:
        file["mask"] = masks
        file["hole_share"] = np.bitwise_count(masks).sum(axis=(1, 2)) / size**2
        _add_text(file, "split", splits)
        _add_text(file, "origin", origins)


def sha256_when_closed(path: Path) -> str:
    """The file's hash, the same while h5py has it open in mode r+ or a."""
    with path.open("rb") as file:
        start = file.read(OPEN_FLAG_OFFSET + 1)[:OPEN_FLAG_OFFSET] + b"\0"
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()


def describe(path: Path, part: str, count: int) -> Shard:
    return Shard(path.name, part, count, path.stat().st_size, sha256_when_closed(path))


def is_whole(manifest: Manifest, shard: Shard) -> bool:
    path = manifest.shard_path(shard)
    return path.is_file() and path.stat().st_size == shard.bytes


def whole_shards(manifest: Manifest) -> dict[str, Shard]:
    """By file name, the listed shards and mask files that are there at their full size."""
    return {shard.file: shard for shard in manifest.shards + manifest.masks if is_whole(manifest, shard)}


def delete_unlisted(manifest: Manifest, pattern: str = "*.h5") -> None:
    """Delete the shards that muraldata wrote and no longer needs. Other files in the folder are never among them."""
    listed = {shard.file for shard in manifest.shards + manifest.masks}
    for path in (manifest.folder / "shards").glob(pattern):
        if _OUR_NAMES.fullmatch(path.name) and path.name not in listed:
            path.unlink()


class ShardReader:
    """Reads rows straight from their place in the file.

    h5py is asked once where each array starts. No handle stays open, so any kind of worker process is safe.
    """

    def __init__(self, manifest: Manifest, shard: Shard) -> None:
        self.path = os.fspath(manifest.shard_path(shard).resolve())
        self._advice = f"Run: {manifest.command('verify {}')}"
        try:
            # Given a path, HDF5 would refuse a file that is open elsewhere with other locking or access flags.
            with open(self.path, "rb") as stream, h5py.File(stream, "r") as file:
                self.size = int(file.attrs["size"])
                self._starts = {name: file[name].id.get_offset() for name in file if name in _ROW_ARRAYS}
                self.columns = {name: file[name][:] for name in file if name not in _ROW_ARRAYS}
        except (OSError, KeyError):
            raise self._unreadable() from None

    def _unreadable(self) -> MuralError:
        return MuralError(f"{self.path} is missing or damaged, or was replaced while in use. {self._advice}")

    def _read(self, name: str, start: int, length: int) -> np.ndarray:
        data = np.empty(length, np.uint8)
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(self._starts[name] + start)
                if file.readinto(data.data) == length:
                    return data
        except FileNotFoundError:
            pass
        raise self._unreadable()

    def text(self, column: str, row: int) -> str:
        return str(self.columns[column][row].decode(errors="surrogateescape"))

    def source_names(self) -> set[str]:
        return {name.decode(errors="surrogateescape") for name in set(self.columns["source"].tolist())}

    def bits(self, name: str, row: int) -> np.ndarray:
        """(S, S) bool."""
        length = self.size * _packed_width(self.size)
        packed = self._read(name, row * length, length).reshape(self.size, -1)
        return np.unpackbits(packed, axis=1, count=self.size).view(bool)

    def image(self, row: int) -> np.ndarray:
        """(S, S, 3) uint8."""
        if "image" in self._starts:
            length = self.size * self.size * 3
            return self._read("image", row * length, length).reshape(self.size, self.size, 3)
        start, stop = self.columns["jpeg_offsets"][row : row + 2].tolist()
        image = cv2.imdecode(self._read("jpeg", start, stop - start), cv2.IMREAD_COLOR_RGB)
        if image is None:
            raise self._unreadable()
        return image

    def _damage(self, row: int) -> np.ndarray | None:
        if "valid" not in self._starts:
            return None
        valid = self.bits("valid", row)
        return None if valid.all() else ~valid

    def sample(self, row: int) -> Sample:
        return Sample(
            image=self.image(row),
            lines=self.bits("lines", row),
            sketch=self.bits("sketch", row),
            source=self.text("source", row),
            variant=int(self.columns["variant"][row]),
            damage=self._damage(row),
        )
