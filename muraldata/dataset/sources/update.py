"""Bringing a dataset's sources and their files up to date, for `build-lines` and `import`."""

import dataclasses
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import require_space
from muraldata.base.messages import count, log, progress
from muraldata.base.versions import library_versions
from muraldata.dataset.settings import SourceSettings
from muraldata.dataset.sources import edits, history, survey
from muraldata.dataset.sources.layers import Job, build_layers
from muraldata.dataset.storage.manifest import EDITABLE_LAYERS, FILE_NAME, Manifest, is_dataset
from muraldata.dataset.storage.recovery import load_or_restore
from muraldata.lines.drawings import is_edited
from muraldata.lines.settings import LineSettings

SAVE_EVERY_S = 5
BYTES_PER_PIXEL = 3  # of a source's files, at most
FINGERPRINT_BYTES = 200_000
MOST_READINGS_SHOWN = 4


def open_for_building(out: Path, command: str) -> Manifest:
    """The manifest that `command` is to fill or to update."""
    if not is_dataset(out) and not (out / FILE_NAME).exists():
        return Manifest(out)
    manifest = load_or_restore(out)
    if manifest.builder != command:
        if manifest.sources or manifest.departed:
            raise MuralError(f"{out} was made by {manifest.builder}. Give {command} another output folder.")
        manifest.options.pop(manifest.builder, None)
    return manifest


def mention_readings(readings: Counter[tuple[str, str]]) -> None:
    """Say how the supplied files were understood. `readings` counts each kind of file with each phrase."""
    merged = Counter[tuple[str, str]]()
    for (what, how), number in readings.items():
        if len(readings) > MOST_READINGS_SHOWN:
            how = re.sub(r"scaled from \d+ x \d+ px", "scaled to their pictures", how)
        merged[what, how] += number
    for (what, how), number in merged.items():
        log.info("Read %s as: %s.", count(number, what), how)


def _process(jobs: list[Job], manifest: Manifest, settings: SourceSettings) -> None:
    """Make the jobs' files, and save the manifest often enough that a kill loses little work."""
    manifest.keys.pop("build", None)
    for job in jobs:
        if job.known:  # from here on the old record no longer describes the files, whatever settings come next
            manifest.sources[job.name] = dataclasses.replace(job.known, drawn_with="", sketched_with=[])
    manifest.versions["build"] = library_versions("torch", "pyvips-binary")
    manifest.save()
    saved_at = time.monotonic()
    readings = Counter[tuple[str, str]]()
    try:
        for outcome in progress(build_layers(jobs, manifest.folder, settings), "Drawing", len(jobs)):
            if outcome.record is None:
                manifest.skipped[outcome.job.file] = outcome.failure
            else:
                manifest.sources[outcome.job.name] = outcome.record
                readings.update((what, how) for what, how in outcome.readings.items() if how)
            if time.monotonic() - saved_at > SAVE_EVERY_S:
                manifest.save()
                saved_at = time.monotonic()
    finally:
        manifest.save()
    mention_readings(readings)


def retire_failed(manifest: Manifest, files_present: set[str]) -> None:
    failed = [name for name, source in manifest.sources.items() if source.file in manifest.skipped]
    history.retire(manifest, failed, keep_copies_of=files_present)


def _return_edits(jobs: list[Job], manifest: Manifest, settings: SourceSettings) -> None:
    for name in edits.return_edits(manifest, "lines"):
        manifest.sources[name].edited = True
    masked = set(edits.return_edits(manifest, "damage"))
    if masked:  # their lines were drawn before their masks came back
        again = [dataclasses.replace(job, known=manifest.sources[job.name]) for job in jobs if job.name in masked]
        _process(again, manifest, settings)


def _mention_kept_edits(manifest: Manifest, names: list[str]) -> None:
    if drawings := sum(manifest.sources[name].edited for name in names):
        kept = count(drawings, "edited drawing")
        log.info("Kept %s in %s. Delete one to have it drawn again.", kept, manifest.folder / "lines")
    if masks := sum(is_edited(manifest.path("damage", name)) for name in names):
        kept = count(masks, "edited damage mask")
        log.info("Kept %s in %s. Delete one to go back to what you supplied.", kept, manifest.folder / "damage")


def update_sources(jobs: list[Job], manifest: Manifest, settings: SourceSettings) -> list[str]:
    """Make the dataset's sources those of `jobs`, and return the names of the ones made or renewed."""
    stale = [job for job in jobs if not survey.is_done(job, manifest.folder, settings)]
    new_bytes = sum(BYTES_PER_PIXEL * job.pixels + FINGERPRINT_BYTES for job in stale if not job.known)
    require_space(manifest.folder, new_bytes)

    unchanged = {job.name for job in jobs if job.known}
    departing = {name: source for name, source in manifest.sources.items() if name not in unchanged}
    files_present = {job.file for job in jobs} | set(manifest.skipped)
    history.retire(manifest, list(departing), keep_copies_of=files_present)
    set_aside = {layer: edits.make_room(manifest, layer, stale) for layer in EDITABLE_LAYERS}
    if stale:
        _process(stale, manifest, settings)
    retire_failed(manifest, files_present)
    history.recognise_arrivals(manifest)
    _return_edits(jobs, manifest, settings)
    retire_failed(manifest, files_present)

    still_departed = {source.sha256 for source in manifest.departed}
    for source in departing.values():
        if source.sha256 in still_departed and source.file not in manifest.skipped:
            log.info("The picture that was %s is no longer among the photographs, and leaves the dataset.", source.file)
    for layer, what in EDITABLE_LAYERS.items():
        for path in filter(Path.exists, set_aside[layer]):
            log.info(
                "Another photograph has taken the name of an edited %s, which waits for its own as %s.", what, path
            )
    processed = [job.name for job in stale if job.name in manifest.sources]
    _mention_kept_edits(manifest, processed)
    return processed


def hide_folders(manifest: Manifest, folders: Iterable[Path]) -> None:
    """Cut each path in a cause of failure to start at one of `folders`, since manifests and reports get shared."""
    parents = {f"{folder.resolve().parent}{os.sep}" for folder in (*folders, manifest.folder)}
    pattern = re.compile("|".join(map(re.escape, sorted(parents, key=len, reverse=True))))
    manifest.skipped = {file: pattern.sub("", cause) for file, cause in manifest.skipped.items()}


def mark_finished(manifest: Manifest, settings: SourceSettings, imported_lines: bool) -> None:
    manifest.settings["lines"] = LineSettings.part_of(settings).as_dict() | {"weights": Path(settings.weights).name}
    manifest.settings["imported_lines"] = imported_lines
    manifest.keys["build"] = manifest.sources_key()
    manifest.save()
