"""The HDF5 files. docs/format.md describes them for readers with h5py alone."""

import io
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
from muraldata.base.files import atomic, sha256_of
from muraldata.dataset.storage.manifest import FORMAT_VERSION, Manifest, Shard
from muraldata.imaging.files import encode

ROWS_AT_ONCE = 8  # a call to h5py costs as much as making half a sample
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)
_OUR_NAMES = re.compile(r"(train-\d+|val-\d+|test-\d+|masks-\d+-\d+)-[0-9a-f]{16}\.h5")


@dataclass(frozen=True)
class Sample:
    image: np.ndarray  # H x W x 3 uint8
    lines: np.ndarray  # H x W bool
    sketch: np.ndarray
    source: str
    variant: int


def sample_bytes(size: int, codec: str) -> int:
    """Exact for raw, a generous guess for JPEG."""
    return size * size * (3 if codec == "raw" else 1) + 2 * size * math.ceil(size / 8) + 200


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
            file.attrs.update(format_version=FORMAT_VERSION, **attributes)
            yield file
        if stream.error:
            raise stream.error


def _add_text(file: h5py.File, name: str, texts: Iterable[str]) -> None:
    file[name] = np.array([text.encode(errors="surrogateescape") for text in texts], "S")


def write_samples(path: Path, samples: Iterable[Sample], count: int, size: int, codec: str) -> None:
    layers = np.empty((2, count, size, math.ceil(size / 8)), np.uint8)
    sources, variants, jpegs, waiting = [], [], [], []
    with _writing(path, size=size, codec=codec) as file:
        images = file.create_dataset("image", (count, size, size, 3), "u1") if codec == "raw" else None
        for row, sample in enumerate(samples):
            if images is None:
                jpegs.append(encode(sample.image, ".jpg", _JPEG))
            else:
                waiting.append(sample.image)
                if len(waiting) == ROWS_AT_ONCE or row + 1 == count:
                    images[row + 1 - len(waiting) : row + 1] = np.stack(waiting)
                    waiting.clear()
            layers[0, row], layers[1, row] = np.packbits(sample.lines, axis=1), np.packbits(sample.sketch, axis=1)
            sources.append(sample.source)
            variants.append(sample.variant)
        if images is None:
            file["jpeg"] = np.frombuffer(b"".join(jpegs), np.uint8)
            file["jpeg_offsets"] = np.cumsum([0, *map(len, jpegs)], dtype=np.int64)
        file["lines"], file["sketch"], file["variant"] = layers[0], layers[1], np.array(variants, np.int32)
        _add_text(file, "source", sources)


def write_masks(path: Path, packed: list[np.ndarray], splits: list[str], origins: list[str], bucket: str) -> None:
    masks = np.stack(packed)
    with _writing(path, size=masks.shape[1], bucket=bucket) as file:
        file["mask"] = masks
        file["hole_share"] = np.bitwise_count(masks).sum(axis=(1, 2)) / masks.shape[1] ** 2
        _add_text(file, "split", splits)
        _add_text(file, "origin", origins)


def describe(path: Path, part: str, count: int) -> Shard:
    return Shard(path.name, part, count, path.stat().st_size, sha256_of(path))


def is_whole(manifest: Manifest, shard: Shard) -> bool:
    path = manifest.shard_path(shard)
    return path.is_file() and path.stat().st_size == shard.bytes


def unlisted(manifest: Manifest, keep: Iterable[str]) -> list[Path]:
    """Shards that muraldata wrote and no longer needs. Other files in the folder are never among them."""
    keep = set(keep)
    return [p for p in manifest.folder.glob("shards/*.h5") if _OUR_NAMES.fullmatch(p.name) and p.name not in keep]


class ShardReader:
    """Reads rows straight from their place in the file.

    h5py is asked once where each array starts. No handle stays open, so any kind of worker process is safe.
    """

    def __init__(self, manifest: Manifest, shard: Shard) -> None:
        self.path = os.fspath(manifest.shard_path(shard).resolve())
        self._advice = f"Run: {manifest.command('verify {}')}"
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                self.size = int(file.attrs["size"])
                arrays = [name for name in ("image", "jpeg", "lines", "sketch", "mask") if name in file]
                self._starts = {name: file[name].id.get_offset() for name in arrays}
                self.columns = {name: file[name][:] for name in file if name not in arrays}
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

    def bits(self, name: str, row: int) -> np.ndarray:
        length = self.size * math.ceil(self.size / 8)
        packed = self._read(name, row * length, length).reshape(self.size, -1)
        return np.unpackbits(packed, axis=1, count=self.size).view(bool)

    def image(self, row: int) -> np.ndarray:
        if "image" in self._starts:
            length = self.size * self.size * 3
            return self._read("image", row * length, length).reshape(self.size, self.size, 3)
        start, stop = self.columns["jpeg_offsets"][row : row + 2].tolist()
        image = cv2.imdecode(self._read("jpeg", start, stop - start), cv2.IMREAD_COLOR_RGB)
        if image is None:
            raise self._unreadable()
        return image

    def sample(self, row: int) -> Sample:
        lines, sketch = self.bits("lines", row), self.bits("sketch", row)
        return Sample(self.image(row), lines, sketch, self.text("source", row), int(self.columns["variant"][row]))
