"""`build-lines`: from a folder of photographs to a dataset folder with drawings, sketches and splits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from muraldata.base.files import PathLike, locked
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources import supplied, survey
from muraldata.dataset.sources.split import split_sources
from muraldata.dataset.sources.split_file import follow_split_file
from muraldata.dataset.sources.update import hide_folders, mark_finished, open_for_building, update_sources
from muraldata.dataset.storage.manifest import SPLITS, Manifest, Source
from muraldata.dataset.storage.options import recall


@dataclass(frozen=True)
class BuildResult:
    dataset: Path
    splits: dict[str, int]  # sources in each
    processed: int  # sources whose files this run made or renewed
    failed: dict[str, str]  # file: cause
    preview: Path | None = None
    paintings: int = 0  # groups that each stay in one split: distinct paintings, unless `group_by` says otherwise
    group_by: str = BuildSettings.group_by
    damage_shares: dict[str, float] = field(default_factory=dict)  # of each source that has any damage


def _build(raw: Path, manifest: Manifest, settings: BuildSettings, split_was_given: bool) -> BuildResult:
    out = manifest.folder
    masks = supplied.open_damage(out, settings)
    files = supplied.list_raw_files(raw, out, settings, masks)
    own_split = follow_split_file(manifest, settings.split, files, split_was_given)
    root = raw.resolve()
    paths = {file: root / file for file in files}
    pixels = survey.survey(raw, paths, manifest, settings.max_pixels, already_failed={})
    if settings.preview:
        from muraldata.lines.preview import write_preview

        preview = write_preview([raw / file for file in pixels], out / "preview.png", settings, settings.device)
        return BuildResult(out, splits={}, processed=0, failed=manifest.skipped, preview=preview)

    unhashed = [source for source in manifest.sources.values() if not source.pixels_sha256]
    list(parallel_map(Source.ensure_pixel_hash, unhashed, settings.jobs, threads=True))
    survey.require_same_collection(raw, {file: paths[file] for file in pixels}, manifest)
    damage, stray_masks = supplied.pair_damage(pixels, manifest, masks)
    drawings = supplied.pair_drawings(pixels, manifest, settings)
    jobs = survey.plan_jobs(paths, pixels, drawings, damage, manifest, settings)
    processed = update_sources(jobs, manifest, settings)
    split_sources(manifest, settings, own_split)

    failed = manifest.skipped | stray_masks
    hide_folders(manifest, [Path(folder) for folder in (raw, settings.lines, settings.damage) if folder])
    mark_finished(manifest, settings, imported_lines=bool(settings.lines))
    return BuildResult(
        out,
        splits={split: len(manifest.names_in(split)) for split in SPLITS},
        processed=len(processed),
        failed=failed,
        paintings=len(manifest.groups()),
        group_by=settings.group_by,
        damage_shares={name: source.damage_share for name, source in manifest.sources.items() if source.damage_share},
    )


@documents_options(BuildSettings)
def build_lines(
    raw: PathLike,
    out: PathLike = DEFAULT_DATASET,
    *,
    lines: PathLike | None = None,
    damage: PathLike | None = None,
    invert: bool | None = None,
    label: str | Sequence[str] | None = None,
    crack_width: int | None = None,
    group_by: str | None = None,
    split: PathLike | None = None,
    shares: str | Sequence[float] | None = None,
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
    if shares is not None and not isinstance(shares, str):
        shares = ",".join(map(str, shares))
    given = BuildSettings.given(locals())
    raw = Path(raw)
    out = Path(out)
    survey.check_folders(raw, out)
    with locked(out):
        manifest = open_for_building(out, "build-lines")
        settings = recall(manifest, "build-lines", BuildSettings, given)
        return _build(raw, manifest, settings, split_was_given="split" in given)
