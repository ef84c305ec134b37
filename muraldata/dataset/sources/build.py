"""`build-lines`: from a folder of photographs to a dataset folder with drawings, sketches and splits."""

import functools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, require_space, sha256_of, stamp_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.base.versions import library_versions
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources import layers
from muraldata.dataset.sources.fingerprints import fingerprint_path
from muraldata.dataset.sources.names import name_sources
from muraldata.dataset.sources.split import read_split_file, split_sources
from muraldata.dataset.storage.manifest import FILE_NAME, LAYERS, SPLITS, Manifest, Source, is_dataset
from muraldata.imaging.files import NotAPicture, PictureError, opened
from muraldata.imaging.folders import Partners, list_files, looks_like_picture
from muraldata.lines.drawings import is_edited
from muraldata.lines.settings import LineSettings

LARGE_PIXELS = 12_000_000  # larger pictures go one at a time, with the cores shared among their tiles
SAVE_EVERY_S = 5


@dataclass(frozen=True)
class BuildResult:
    dataset: Path
    splits: dict[str, int]  # sources in each
    processed: int  # sources whose files this run made or renewed
    failed: dict[str, str]  # file: cause
    preview: Path | None = None


def _check_folders(raw: Path, out: Path) -> None:
    owned = [out.resolve() / name for name in (*LAYERS, "shards")]
    if raw.resolve() == out.resolve() or any(raw.resolve().is_relative_to(folder) for folder in owned):
        raise MuralError(f"Writing to {out} would change the photographs in {raw}. Choose another output folder.")
    if not (out / FILE_NAME).exists():
        for folder in owned:
            if folder.is_dir() and any(folder.iterdir()):
                raise MuralError(
                    f"{out / folder.name} holds files that muraldata did not write. Choose another output folder."
                )


def _survey(raw: Path, files: list[str], manifest: Manifest, settings: BuildSettings) -> dict[str, int]:
    """The pixel count of each usable file, from its header or the manifest. Notes the others as skipped or ignored."""
    known = {source.file: source for source in manifest.sources.values()}
    manifest.skipped, manifest.ignored, pixels = {}, [], {}
    for file in files:
        source = known.get(file)
        if source and source.stamp == stamp_of(raw / file) and source.width * source.height <= settings.max_pixels:
            pixels[file] = source.width * source.height
            continue
        try:
            with opened(raw / file, settings.max_pixels) as image:
                pixels[file] = image.width * image.height
        except PictureError as error:
            if isinstance(error, NotAPicture) and not looks_like_picture(file):
                manifest.ignored.append(file)
            else:
                manifest.skipped[file] = error.cause
    return pixels


def _unchanged(source: Source | None, file: str, path: Path) -> Source | None:
    if source is None or source.file != file:
        return None
    if source.stamp != (stamp := stamp_of(path)):
        if source.sha256 != sha256_of(path):
            return None
        source.stamp = stamp
    return source


def _is_complete(job: layers.Job, manifest: Manifest, settings: BuildSettings) -> bool:
    return (
        job.known is not None
        and (job.known.drawn_with, job.known.sketched_with) == (job.drawn_with, list(settings.canny))
        and all(os.path.exists(f"{manifest.folder}/{layer}/{job.name}.png") for layer in LAYERS)
        and fingerprint_path(manifest.folder, job.known.image_sha256).exists()
    )


def _plan(raw: Path, pixels: dict[str, int], manifest: Manifest, settings: BuildSettings) -> list[layers.Job]:
    drawings = Partners(Path(settings.lines).resolve(), "drawing") if settings.lines else None
    drawing_key = "" if drawings else settings.drawing_key()
    names = name_sources(list(pixels), {source.file: name for name, source in manifest.sources.items()})
    jobs = []
    for file, name in names.items():
        try:
            drawing = drawings.of(file) if drawings else None
        except MuralError as error:
            manifest.skipped[file] = str(error)
            continue
        known = _unchanged(manifest.sources.get(name), file, raw / file)
        drawn_with = sha256_of(drawing) if drawing else drawing_key
        jobs.append(layers.Job(name, file, raw / file, drawing, drawn_with, known, pixels[file]))
    return sorted(jobs, key=lambda job: job.name)


def _results(jobs: list[layers.Job], out: Path, settings: BuildSettings) -> Iterator[tuple[layers.Job, Source | str]]:
    large = [job for job in jobs if job.pixels * max(1, settings.scale) ** 2 > LARGE_PIXELS or len(jobs) == 1]
    if settings.scheduler:
        large = []
    work = functools.partial(layers.build_sources, out=out.resolve(), settings=settings)
    small = list(layers.batches([job for job in jobs if job not in large]))
    if len(small) < 8:  # too few batches to keep every core busy
        small = [[job] for batch in small for job in batch]
    with ExitStack() as stack:
        if not settings.lines and not settings.scheduler:
            from muraldata.base.devices import torch_threads
            from muraldata.lines.extract import load_network

            load_network(settings, settings.device)
            stack.enter_context(torch_threads(1))
        one_core = functools.partial(work, tile_jobs=1)
        for batch in parallel_map(one_core, small, settings.jobs, scheduler=settings.scheduler, threads=True):
            yield from batch
        for job in large:
            yield from work([job], tile_jobs=settings.jobs)


def _process(jobs: list[layers.Job], manifest: Manifest, settings: BuildSettings) -> None:
    require_space(manifest.folder, sum(3 * job.pixels + 200_000 for job in jobs if not job.known))
    manifest.keys.pop("build", None)
    for job in jobs:  # from here on the old record no longer describes the files, whatever settings come next
        if record := manifest.sources.get(job.name):
            manifest.sources[job.name] = record = Source(**vars(record))
            record.drawn_with, record.sketched_with = "", []
            if not job.known:
                record.sha256, record.stamp = "", None
    manifest.versions["build"] = library_versions("torch", "pyvips-binary")
    manifest.save()
    saved = time.monotonic()
    try:
        for job, result in progress(_results(jobs, manifest.folder, settings), "Drawing", len(jobs)):
            if isinstance(result, str):
                manifest.skipped[job.file] = result
                continue
            if earlier := manifest.sources.get(job.name):
                result.split = earlier.split
            manifest.sources[job.name] = result
            if time.monotonic() - saved > SAVE_EVERY_S:
                manifest.save()
                saved = time.monotonic()
    finally:
        manifest.save()


def _drop_absent(manifest: Manifest, present: set[str]) -> None:
    for name, source in list(manifest.sources.items()):
        if source.file in manifest.skipped:  # our copy stays on disk: it may be the last good one
            del manifest.sources[name]
        elif name not in present:
            log.info("%s is no longer among the photographs, and leaves the dataset.", source.file)
            for layer in LAYERS:
                if layer != "lines" or not is_edited(manifest.path(layer, name)):
                    manifest.path(layer, name).unlink(missing_ok=True)
            del manifest.sources[name]


def _require_same_collection(raw: Path, files: list[str], manifest: Manifest) -> None:
    known = manifest.sources.values()
    if known and {source.file for source in known}.isdisjoint(files):
        hashes = {source.sha256 for source in known}
        if not any(sha256_of(raw / file) in hashes for file in files):
            raise MuralError(
                f"{manifest.folder} was built from other photographs than {raw}. Choose another output folder."
            )


def build_lines(raw: PathLike, out: PathLike = DEFAULT_DATASET, **options: Any) -> BuildResult:
    """Make or update the dataset folder `out` from the photographs below `raw`. Options: `BuildSettings`."""
    settings, raw, out = BuildSettings.parse(options), Path(raw), Path(out)
    _check_folders(raw, out)
    others = {Path(folder).resolve() for folder in (out, settings.lines) if folder}
    files = list_files(raw, lambda folder: folder in others or is_dataset(folder))
    own_split = read_split_file(Path(settings.split), files) if settings.split else None
    if not files:
        raise MuralError(f"{raw} holds no pictures. Put JPEG, PNG, TIFF or WebP files in it.")
    with locked(out):
        manifest = Manifest.load(out) if (out / FILE_NAME).exists() else Manifest(out)
        pixels = _survey(raw.resolve(), files, manifest, settings)
        if not pixels:
            causes = "".join(f"\n  {file}: {cause}" for file, cause in manifest.skipped.items())
            raise MuralError(f"{raw} holds no readable pictures. Put JPEG, PNG, TIFF or WebP files in it.{causes}")
        if settings.preview:
            from muraldata.lines.preview import write_preview

            preview = write_preview([raw / file for file in pixels], out / "preview.png", settings, settings.device)
            return BuildResult(out, {}, 0, manifest.skipped, preview)
        _require_same_collection(raw, list(pixels), manifest)
        jobs = _plan(raw.resolve(), pixels, manifest, settings)
        stale = [job for job in jobs if not _is_complete(job, manifest, settings)]
        if stale:
            _process(stale, manifest, settings)
        _drop_absent(manifest, {job.name for job in jobs})
        split_sources(manifest, settings, own_split)
        manifest.settings["lines"] = LineSettings.part_of(settings).as_dict()
        manifest.settings["imported_lines"] = bool(settings.lines)
        manifest.keys["build"] = manifest.sources_key()
        manifest.save()
    if kept := sum(manifest.sources[job.name].edited for job in stale if job.name in manifest.sources):
        log.info("Kept %s in %s. Delete one to have it drawn again.", count(kept, "edited drawing"), out / "lines")
    processed = sum(job.name in manifest.sources for job in stale)
    return BuildResult(out, {split: len(manifest.names_in(split)) for split in SPLITS}, processed, manifest.skipped)
