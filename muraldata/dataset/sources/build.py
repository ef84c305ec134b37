"""`build-lines`: from a folder of photographs to a dataset folder with drawings, sketches and splits."""

import dataclasses
import time
from dataclasses import dataclass
from pathlib import Path

from muraldata.base.files import PathLike, locked, require_space
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.base.versions import library_versions
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources import edits, history, survey
from muraldata.dataset.sources.layers import Job, build_layers
from muraldata.dataset.sources.split import split_sources
from muraldata.dataset.sources.split_file import follow_split_file
from muraldata.dataset.storage.manifest import FILE_NAME, SPLITS, Manifest, Source, is_dataset
from muraldata.dataset.storage.options import recall
from muraldata.dataset.storage.recovery import load_or_restore
from muraldata.lines.settings import LineSettings

SAVE_EVERY_S = 5
BYTES_PER_PIXEL = 3  # of a source's files, at most
FINGERPRINT_BYTES = 200_000


@dataclass(frozen=True)
class BuildResult:
    dataset: Path
    splits: dict[str, int]  # sources in each
    processed: int  # sources whose files this run made or renewed
    failed: dict[str, str]  # file: cause
    preview: Path | None = None
    paintings: int = 0  # groups that each stay in one split: distinct paintings, unless `group_by` says otherwise
    group_by: str = BuildSettings.group_by


def _process(jobs: list[Job], manifest: Manifest, settings: BuildSettings) -> None:
    """Make the jobs' files, and save the manifest often enough that a kill loses little work."""
    manifest.keys.pop("build", None)
    for job in jobs:
        if job.known:  # from here on the old record no longer describes the files, whatever settings come next
            manifest.sources[job.name] = dataclasses.replace(job.known, drawn_with="", sketched_with=[])
    manifest.versions["build"] = library_versions("torch", "pyvips-binary")
    manifest.save()
    saved_at = time.monotonic()
    try:
        for job, outcome in progress(build_layers(jobs, manifest.folder, settings), "Drawing", len(jobs)):
            if isinstance(outcome, str):
                manifest.skipped[job.file] = outcome
            else:
                manifest.sources[job.name] = outcome
            if time.monotonic() - saved_at > SAVE_EVERY_S:
                manifest.save()
                saved_at = time.monotonic()
    finally:
        manifest.save()


def _update_sources(jobs: list[Job], manifest: Manifest, settings: BuildSettings) -> list[str]:
    """Make the dataset's sources those of `jobs`, and return the names of the ones made or renewed."""
    stale = [job for job in jobs if not survey.is_done(job, manifest.folder, settings)]
    new_bytes = sum(BYTES_PER_PIXEL * job.pixels + FINGERPRINT_BYTES for job in stale if not job.known)
    require_space(manifest.folder, new_bytes)

    unchanged = {job.name for job in jobs if job.known}
    departing = {name: source for name, source in manifest.sources.items() if name not in unchanged}
    files_present = {job.file for job in jobs} | set(manifest.skipped)
    history.retire(manifest, list(departing), keep_copies_of=files_present)
    set_aside = edits.make_room(manifest, stale)
    if stale:
        _process(stale, manifest, settings)
    failed = [name for name, source in manifest.sources.items() if source.file in manifest.skipped]
    history.retire(manifest, failed, keep_copies_of=files_present)
    history.recognise_arrivals(manifest)
    edits.return_drawings(manifest)

    still_departed = {source.sha256 for source in manifest.departed}
    for source in departing.values():
        if source.sha256 in still_departed and source.file not in manifest.skipped:
            log.info("The picture that was %s is no longer among the photographs, and leaves the dataset.", source.file)
    for path in filter(Path.exists, set_aside):
        log.info("Another photograph has taken the name of an edited drawing, which waits for its own as %s.", path)
    return [job.name for job in stale if job.name in manifest.sources]


def _build(raw: Path, manifest: Manifest, settings: BuildSettings, split_was_given: bool) -> BuildResult:
    out = manifest.folder
    files = survey.list_raw_files(raw, out, settings)
    own_split = follow_split_file(manifest, settings.split, files, split_was_given)
    pixels = survey.survey(raw, files, manifest, settings.max_pixels)
    if settings.preview:
        from muraldata.lines.preview import write_preview

        preview = write_preview([raw / file for file in pixels], out / "preview.png", settings, settings.device)
        return BuildResult(out, splits={}, processed=0, failed=manifest.skipped, preview=preview)

    unhashed = [source for source in manifest.sources.values() if not source.pixels_sha256]
    list(parallel_map(Source.ensure_pixel_hash, unhashed, settings.jobs, threads=True))
    survey.require_same_collection(raw, list(pixels), manifest)
    jobs = survey.plan_jobs(raw.resolve(), pixels, manifest, settings)
    processed = _update_sources(jobs, manifest, settings)
    split_sources(manifest, settings, own_split)

    manifest.settings["lines"] = LineSettings.part_of(settings).as_dict() | {"weights": Path(settings.weights).name}
    manifest.settings["imported_lines"] = bool(settings.lines)
    manifest.keys["build"] = manifest.sources_key()
    manifest.save()
    if kept := sum(manifest.sources[name].edited for name in processed):
        log.info("Kept %s in %s. Delete one to have it drawn again.", count(kept, "edited drawing"), out / "lines")
    return BuildResult(
        out,
        splits={split: len(manifest.names_in(split)) for split in SPLITS},
        processed=len(processed),
        failed=manifest.skipped,
        paintings=len(manifest.groups()),
        group_by=settings.group_by,
    )


@documents_options(BuildSettings)
def build_lines(
    raw: PathLike,
    out: PathLike = DEFAULT_DATASET,
    *,
    lines: PathLike | None = None,
    group_by: str | None = None,
    split: PathLike | None = None,
    weights: PathLike | None = None,
    threshold: float | None = None,
    filter_diameter: int | None = None,
    filter_sigma: float | None = None,
    scale: float | None = None,
    thin: bool | None = None,
    min_speck: int | None = None,
    canny_low: float | None = None,
    canny_high: float | None = None,
    max_pixels: int | None = None,
    seed: int | None = None,
    preview: bool = BuildSettings.preview,
    device: str | None = BuildSettings.device,
    jobs: int | None = BuildSettings.jobs,
    scheduler: str | None = BuildSettings.scheduler,
) -> BuildResult:
    """Make or update a dataset folder: a copy, a line drawing, a sketch and a split for each photograph.

    An option left at None is as in the dataset's last run, or else has its default.

    Args:
        raw: The folder of photographs, which is never changed.
        out: The dataset folder.

    Returns:
        The number of pictures in each split and of distinct paintings, and each file that failed, with its cause.
    """
    given = BuildSettings.given(locals())
    raw = Path(raw)
    out = Path(out)
    survey.check_folders(raw, out)
    with locked(out):
        is_new = not is_dataset(out) and not (out / FILE_NAME).exists()
        manifest = Manifest(out) if is_new else load_or_restore(out)
        settings = recall(manifest, "build-lines", BuildSettings, given)
        return _build(raw, manifest, settings, split_was_given="split" in given)
