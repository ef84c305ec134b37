"""Making one source's files: the sRGB copy, the drawing, the sketch and the fingerprint."""

import dataclasses
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.files import sha256_of, stamp_of, write_bytes
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources.fingerprints import fingerprint_path, write_fingerprint
from muraldata.dataset.storage.manifest import Source, layer_path
from muraldata.imaging.files import PictureError, encode, read_image, require_size
from muraldata.imaging.layers import encode_bits
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import is_edited, read_drawing, write_drawing

BATCH_PIXELS, BATCH_PICTURES = 4_000_000, 8


@dataclass(frozen=True)
class Job:
    name: str
    file: str
    path: Path
    drawing: Path | None  # the painter's, if it is imported
    drawn_with: str
    known: Source | None  # the earlier record, if the file is the same
    pixels: int


def batches(jobs: list[Job]) -> Iterator[list[Job]]:
    batch: list[Job] = []
    for job in jobs:
        if batch and (len(batch) == BATCH_PICTURES or sum(j.pixels for j in batch) + job.pixels > BATCH_PIXELS):
            yield batch
            batch = []
        batch.append(job)
    if batch:
        yield batch


def _write(path: Path, data: bytes) -> str:
    write_bytes(path, data)
    return hashlib.sha256(data).hexdigest()


def _copy_and_sketch(job: Job, image: np.ndarray, record: Source, out: Path, settings: BuildSettings) -> None:
    copy, sketch = layer_path(out, "images", job.name), layer_path(out, "sketches", job.name)
    if not (job.known and copy.exists()):
        record.image_sha256 = _write(copy, encode(image))
    if record.sketched_with != list(settings.canny) or not sketch.exists():
        record.sketch_sha256 = _write(sketch, encode_bits(~sketch_of(image, settings.canny)))
        record.sketched_with = list(settings.canny)
    if not fingerprint_path(out, record.image_sha256).exists():
        write_fingerprint(fingerprint_path(out, record.image_sha256), image)


def build_sources(
    batch: list[Job], out: Path, settings: BuildSettings, tile_jobs: int | None
) -> list[tuple[Job, Source | str]]:
    """For each job its record, or the cause of its failure."""
    results: list[tuple[Job, Source | str]] = []
    to_draw: list[tuple[Path, np.ndarray]] = []
    for job in batch:
        target = layer_path(out, "lines", job.name)
        try:
            stamp, sha256 = stamp_of(job.path), sha256_of(job.path)
            image = read_image(job.path, settings.max_pixels)
            edited = is_edited(target)
            stale = not edited and not (job.known and job.known.drawn_with == job.drawn_with and target.exists())
            if edited:
                require_size(target, read_drawing(target, settings.max_pixels), image.shape)
            elif stale and job.drawing:
                lines = read_drawing(job.drawing, settings.max_pixels)
                require_size(job.drawing, lines, image.shape)
                write_drawing(target, lines)
            elif stale:
                to_draw.append((target, image))
        except PictureError as error:
            results.append((job, error.cause if error.path == job.path else f"drawing {error}"))
            continue
        record = job.known or Source(job.file, sha256, image.shape[1], image.shape[0], "", "", [], "", stamp)
        record = dataclasses.replace(record, drawn_with=job.drawn_with, edited=edited, stamp=stamp)
        _copy_and_sketch(job, image, record, out, settings)
        results.append((job, record))
    if to_draw:
        from muraldata.lines.extract import extract_lines, load_network

        network = load_network(settings, settings.device)
        drawings = extract_lines([image for _, image in to_draw], settings, network, tile_jobs)
        for (target, _), lines in zip(to_draw, drawings, strict=True):
            if not is_edited(target):  # a painter may have saved it in the meantime
                write_drawing(target, lines)
    return results
