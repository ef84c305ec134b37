"""Making the sources' files: the sRGB copy, the damage mask, the drawing, the sketch and the fingerprint."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.files import sha256_of, stamp_of, write_bytes
from muraldata.base.parallel import parallel_map
from muraldata.dataset.settings import SourceSettings
from muraldata.dataset.sources.fingerprints import fingerprint_path, is_whole_fingerprint, write_fingerprint
from muraldata.dataset.storage.damage import RIM_PX, clear_of, note_damage, read_damage, write_damage
from muraldata.dataset.storage.identity import hash_pixels
from muraldata.dataset.storage.manifest import Source, layer_path
from muraldata.imaging.files import PictureError, encode, read_image, read_no_data, require_size
from muraldata.imaging.layers import encode_bits
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import is_edited, read_drawing, read_drawing_for, write_drawing
from muraldata.masks.files import MaskFile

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
    damage: MaskFile | None  # its supplied damage mask
    damage_from: str  # changes whenever that would give another mask
    known: Source | None  # the earlier record, if the file is the same


@dataclass(frozen=True)
class _Picture:
    job: Job
    image: np.ndarray
    damage: np.ndarray | None


@dataclass
class Outcome:
    job: Job
    record: Source | None = None
    failure: str = ""  # the cause, if there is no record
    readings: dict[str, str] = dataclasses.field(default_factory=dict)  # how each supplied file was understood


def _write(path: Path, data: bytes) -> str:
    write_bytes(path, data)
    return hashlib.sha256(data).hexdigest()


def _read(job: Job, settings: SourceSettings) -> tuple[np.ndarray, Source]:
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


def _supplied_damage(outcome: Outcome, record: Source, settings: SourceSettings) -> np.ndarray | None:
    """What the photograph's mask marks, and what is transparent in the photograph."""
    job = outcome.job
    no_data = read_no_data(job.path, settings.max_pixels)
    record.has_no_data = no_data is not None
    if job.damage is None:
        return no_data
    marked, outcome.readings["damage mask"] = job.damage.read_for(job.path, settings.max_pixels)
    return marked if no_data is None else marked | no_data


def _update_damage(outcome: Outcome, record: Source, out: Path, settings: SourceSettings) -> np.ndarray | None:
    """The source's damage. If it is not what the drawing and the sketch were made around, those no longer hold."""
    job = outcome.job
    path = layer_path(out, "damage", job.name)
    if is_edited(path):
        damage = read_damage(path, record.shape)
    elif (damage := _supplied_damage(outcome, record, settings)) is not None:
        write_damage(path, damage)
    else:
        path.unlink(missing_ok=True)
    record.damage_from = job.damage_from
    note_damage(record, path, damage)
    if record.drawn_around != record.damage_sha256:
        record.drawn_around = record.damage_sha256
        record.drawn_with = ""
        record.sketched_with = []
    return damage


def _write_copy(job: Job, image: np.ndarray, record: Source, out: Path) -> None:
    copy = layer_path(out, "images", job.name)
    if not (record.image_sha256 and copy.exists()):
        record.image_sha256 = _write(copy, encode(image))
    fingerprint = fingerprint_path(out, record.image_sha256)
    if not is_whole_fingerprint(fingerprint):
        write_fingerprint(fingerprint, image)


def _write_sketch(picture: _Picture, record: Source, out: Path, settings: SourceSettings) -> None:
    path = layer_path(out, "sketches", picture.job.name)
    if record.sketched_with == list(settings.canny) and path.exists():
        return
    sketch = sketch_of(picture.image, settings.canny)
    if picture.damage is not None:
        sketch &= clear_of(picture.damage)
    record.sketch_sha256 = _write(path, encode_bits(~sketch))
    record.sketched_with = list(settings.canny)


def _update_drawing(outcome: Outcome, record: Source, out: Path, settings: SourceSettings) -> bool:
    """Check an edited drawing, or copy a supplied one. Returns whether one has yet to be extracted."""
    job = outcome.job
    target = layer_path(out, "lines", job.name)
    record.edited = is_edited(target)
    is_current = record.drawn_with == job.drawn_with and target.exists()
    record.drawn_with = job.drawn_with
    if record.edited:
        require_size(target, read_drawing(target, settings.max_pixels), record.shape)
        return False
    if job.drawing and not is_current:
        lines, outcome.readings["drawing"] = read_drawing_for(job.drawing, record.shape, settings.max_pixels)
        write_drawing(target, lines)
        return False
    return not is_current


def _extract(pictures: list[_Picture], out: Path, settings: SourceSettings, tile_jobs: int | None) -> None:
    from muraldata.lines.extract import extract_lines, load_network

    network = load_network(settings, settings.device)
    drawings = extract_lines([picture.image for picture in pictures], settings, network, tile_jobs)
    rim_px = math.ceil(RIM_PX / min(settings.scale, 1))
    for picture, lines in zip(pictures, drawings, strict=True):
        if picture.damage is not None:
            lines &= clear_of(picture.damage, rim_px)
        target = layer_path(out, "lines", picture.job.name)
        if not is_edited(target):  # a painter may have saved it in the meantime
            write_drawing(target, lines)


def _cause(error: PictureError, job: Job, out: Path) -> str:
    if error.path == job.path:
        return error.cause
    is_drawing = error.path in (job.drawing, layer_path(out, "lines", job.name))
    return f"drawing {error}" if is_drawing else f"mask {error}"


def _build_batch(batch: list[Job], out: Path, settings: SourceSettings, tile_jobs: int | None) -> list[Outcome]:
    outcomes = [Outcome(job) for job in batch]
    to_extract = []
    for outcome in outcomes:
        job = outcome.job
        try:
            image, record = _read(job, settings)
            picture = _Picture(job, image, _update_damage(outcome, record, out, settings))
            if _update_drawing(outcome, record, out, settings):
                to_extract.append(picture)
        except PictureError as error:
            outcome.failure = _cause(error, job, out)
            continue
        _write_sketch(picture, record, out, settings)
        _write_copy(job, image, record, out)
        outcome.record = record
    if to_extract:
        _extract(to_extract, out, settings, tile_jobs)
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


def build_layers(jobs: list[Job], out: Path, settings: SourceSettings) -> Iterator[Outcome]:
    """Do the jobs on all cores, or on the cluster."""

    def goes_alone(job: Job) -> bool:
        is_large = job.pixels * max(1, settings.scale) ** 2 > LARGE_PIXELS
        return not settings.scheduler and (is_large or len(jobs) == 1)

    build = functools.partial(_build_batch, out=out.resolve(), settings=settings)
    batches = _batches([job for job in jobs if not goes_alone(job)])
    with ExitStack() as stack:
        if any(job.drawing is None for job in jobs) and not settings.scheduler:
            from muraldata.base.devices import torch_threads
            from muraldata.lines.extract import load_network

            load_network(settings, settings.device)
            stack.enter_context(torch_threads(1))
        on_one_core = functools.partial(build, tile_jobs=1)
        for outcomes in parallel_map(on_one_core, batches, settings.jobs, scheduler=settings.scheduler, threads=True):
            yield from outcomes
        for job in filter(goes_alone, jobs):
            yield from build([job], tile_jobs=settings.jobs)
