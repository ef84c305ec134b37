"""Making the sources' files: the sRGB copy, the drawing, the sketch and the fingerprint."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.files import sha256_of, stamp_of, write_bytes
from muraldata.base.parallel import parallel_map
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources.fingerprints import fingerprint_path, is_whole_fingerprint, write_fingerprint
from muraldata.dataset.storage.identity import hash_pixels
from muraldata.dataset.storage.manifest import Source, layer_path
from muraldata.imaging.files import PictureError, encode, read_image, require_size
from muraldata.imaging.layers import encode_bits
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import is_edited, read_drawing, write_drawing

BATCH_PIXELS = 4_000_000
BATCH_PICTURES = 8
MIN_BATCHES = 8  # fewer would not keep every core busy
LARGE_PIXELS = 12_000_000  # larger pictures go one at a time, with the cores shared among their tiles


@dataclass(frozen=True, kw_only=True)
class Job:
    """One photograph to make files of."""

    name: str
    file: str  # below RAW
    path: Path
    pixels: int
    drawing: Path | None  # the painter's, if it is imported
    drawn_with: str  # changes whenever the picture would get another drawing
    known: Source | None  # the earlier record, if the file is the same


Outcome = tuple[Job, Source | str]  # the record, or the cause of failure


def _write(path: Path, data: bytes) -> str:
    write_bytes(path, data)
    return hashlib.sha256(data).hexdigest()


def _read(job: Job, settings: BuildSettings) -> tuple[np.ndarray, Source]:
    """The picture, and a record that claims only those of its files which still hold."""
    stamp = stamp_of(job.path)
    file_hash = sha256_of(job.path)
    image = read_image(job.path, settings.max_pixels)
    pixels = hash_pixels(image)
    if job.known and job.known.pixels_sha256 in (pixels, ""):
        return image, dataclasses.replace(job.known, pixels_sha256=pixels, stamp=stamp)
    height, width = image.shape[:2]
    record = Source(file=job.file, sha256=file_hash, stamp=stamp, width=width, height=height, pixels_sha256=pixels)
    if job.known:  # the same file, which this release decodes differently
        record.split = job.known.split
        record.former_hashes = [job.known.pixels_sha256, *job.known.former_hashes]
    return image, record


def _write_copy_and_sketch(name: str, image: np.ndarray, record: Source, out: Path, settings: BuildSettings) -> None:
    copy = layer_path(out, "images", name)
    if not (record.image_sha256 and copy.exists()):
        record.image_sha256 = _write(copy, encode(image))
    sketch = layer_path(out, "sketches", name)
    if record.sketched_with != list(settings.canny) or not sketch.exists():
        record.sketch_sha256 = _write(sketch, encode_bits(~sketch_of(image, settings.canny)))
        record.sketched_with = list(settings.canny)
    fingerprint = fingerprint_path(out, record.image_sha256)
    if not is_whole_fingerprint(fingerprint):
        write_fingerprint(fingerprint, image)


def _read_drawing_for(image: np.ndarray, path: Path, settings: BuildSettings) -> np.ndarray:
    lines = read_drawing(path, settings.max_pixels)
    require_size(path, lines, image.shape)
    return lines


def _extract(images: dict[Path, np.ndarray], settings: BuildSettings, tile_jobs: int | None) -> None:
    from muraldata.lines.extract import extract_lines, load_network

    network = load_network(settings, settings.device)
    drawings = extract_lines(list(images.values()), settings, network, tile_jobs)
    for target, lines in zip(images, drawings, strict=True):
        if not is_edited(target):  # a painter may have saved it in the meantime
            write_drawing(target, lines)


def _build_batch(batch: list[Job], out: Path, settings: BuildSettings, tile_jobs: int | None) -> list[Outcome]:
    outcomes: list[Outcome] = []
    to_extract = {}
    for job in batch:
        target = layer_path(out, "lines", job.name)
        try:
            image, record = _read(job, settings)
            record.edited = is_edited(target)
            is_current = record.drawn_with == job.drawn_with and target.exists()
            if record.edited:
                _read_drawing_for(image, target, settings)
            elif not is_current and job.drawing:
                write_drawing(target, _read_drawing_for(image, job.drawing, settings))
            elif not is_current:
                to_extract[target] = image
        except PictureError as error:
            outcomes.append((job, error.cause if error.path == job.path else f"drawing {error}"))
            continue
        record.drawn_with = job.drawn_with
        _write_copy_and_sketch(job.name, image, record, out, settings)
        outcomes.append((job, record))
    if to_extract:
        _extract(to_extract, settings, tile_jobs)
    return outcomes


def _batches(jobs: list[Job]) -> list[list[Job]]:
    batches: list[list[Job]] = []
    for job in jobs:
        last = batches[-1] if batches else []
        has_room = len(last) < BATCH_PICTURES and sum(other.pixels for other in last) + job.pixels <= BATCH_PIXELS
        if last and has_room:
            last.append(job)
        else:
            batches.append([job])
    return batches if len(batches) >= MIN_BATCHES else [[job] for job in jobs]


def build_layers(jobs: list[Job], out: Path, settings: BuildSettings) -> Iterator[Outcome]:
    """Do the jobs on all cores, or on the cluster."""

    def goes_alone(job: Job) -> bool:
        is_large = job.pixels * max(1, settings.scale) ** 2 > LARGE_PIXELS
        return not settings.scheduler and (is_large or len(jobs) == 1)

    build = functools.partial(_build_batch, out=out.resolve(), settings=settings)
    batches = _batches([job for job in jobs if not goes_alone(job)])
    with ExitStack() as stack:
        if not settings.lines and not settings.scheduler:
            from muraldata.base.devices import torch_threads
            from muraldata.lines.extract import load_network

            load_network(settings, settings.device)
            stack.enter_context(torch_threads(1))
        on_one_core = functools.partial(build, tile_jobs=1)
        for outcomes in parallel_map(on_one_core, batches, settings.jobs, scheduler=settings.scheduler, threads=True):
            yield from outcomes
        for job in filter(goes_alone, jobs):
            yield from build([job], tile_jobs=settings.jobs)
