"""`import`: from a published set to a dataset folder that keeps its split, its drawings and its test masks."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, read_json
from muraldata.base.messages import count, log
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.published.finding import Contents, Entry, find_contents
from muraldata.dataset.published.own_masks import check_polarity, update_own_masks
from muraldata.dataset.settings import ImportSettings
from muraldata.dataset.sharing.export import INDEX, MARKER
from muraldata.dataset.sources import survey
from muraldata.dataset.sources.split import split_as_published
from muraldata.dataset.sources.update import (
    hide_folders,
    mark_finished,
    open_for_building,
    retire_failed,
    update_sources,
)
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.options import recall
from muraldata.masks.settings import MaskSettings

LEAKS_SHOWN = 10


@dataclass(frozen=True)
class ImportResult:
    """What `import_dataset` made.

    Attributes:
        dataset: The dataset folder.
        splits: The number of pictures in each.
        processed: The pictures whose files this run made or renewed.
        failed: The cause for each picture that was left out.
        leaks: The names of the copies and crops of each painting that the publisher has in two splits.
    """

    dataset: Path
    splits: dict[str, int]
    processed: int
    failed: dict[str, str]
    leaks: list[list[str]]


def _settings_of_export(source: Path) -> dict[str, Any]:
    """The Canny thresholds of our own export, with which its sketches come out as they were."""
    with suppress(OSError, MuralError):
        return dict(read_json(source / MARKER, "").get("canny", {}))
    return {}


def _origins_in_export(source: Path) -> dict[Path, str]:
    """For each picture of our own export, the photograph that it was cut from."""
    with suppress(OSError, ValueError, KeyError, TypeError):  # another publisher's file of that name, or none
        rows = map(json.loads, (source / INDEX).read_bytes().splitlines())
        return {source / row["images"]: str(row["source"]) for row in rows}
    return {}


def _note_origins(manifest: Manifest, contents: Contents, source: Path) -> None:
    """Intervals count a photograph once, however many pairs it gives."""
    origins = _origins_in_export(source)
    for name, record in sorted(manifest.sources.items()):
        origin = origins.setdefault(contents.entries[record.file].image, name)
        record.origin = "" if origin == name else origin


def _partners_of(entry: Entry) -> list[Path]:
    masks = [mask.path for mask in (entry.mask, entry.damage) if mask]
    return [entry.drawing, *masks] if entry.drawing else masks


def _leave_out_missing_partners(contents: Contents) -> None:
    for file, entry in list(contents.entries.items()):
        if missing := [path for path in _partners_of(entry) if not path.is_file()]:
            contents.failed[file] = f"{missing[0]} is listed for it, and cannot be found"
            del contents.entries[file]


def _report_leaks(manifest: Manifest) -> list[list[str]]:
    leaks = [group for group in manifest.groups() if len({manifest.sources[name].split for name in group}) > 1]
    if leaks:
        shown = "".join(f"\n  {', '.join(group)}" for group in leaks[:LEAKS_SHOWN])
        log.warning(
            "The publisher has %s in two splits, which flatters scores. The split stands, and `verify` lists them:%s",
            count(len(leaks), "painting"),
            shown,
        )
    return leaks


def _import(source: Path, contents: Contents, manifest: Manifest, settings: ImportSettings) -> ImportResult:
    entries = contents.entries
    paths = {file: entry.image for file, entry in entries.items()}
    pixels = survey.survey(source, paths, manifest, settings.max_pixels, already_failed=contents.failed)
    survey.require_same_collection(source, {file: paths[file] for file in pixels}, manifest)
    drawings = {file: entry.drawing for file, entry in entries.items() if entry.drawing}
    damage = {file: entry.damage for file, entry in entries.items() if entry.damage}
    jobs = survey.plan_jobs(paths, pixels, drawings, damage, manifest, settings)
    processed = update_sources(jobs, manifest, settings)

    files = {name: record.file for name, record in manifest.sources.items()}
    split_as_published(manifest, {name: entries[file].split for name, file in files.items()}, settings)
    update_own_masks(manifest, {name: entries[file].mask for name, file in files.items()}, settings)
    retire_failed(manifest, set(entries))
    _note_origins(manifest, contents, source)
    failed = dict(manifest.skipped)
    hide_folders(manifest, {source, *(path.parent for entry in entries.values() for path in _partners_of(entry))})
    mark_finished(manifest, settings, imported_lines=bool(drawings))

    if contents.training_masks and "masks" not in manifest.options:
        log.info(
            "Training draws from generated masks. `muraldata masks --from DIR` takes others, such as those in %s.",
            contents.training_masks,
        )
    return ImportResult(
        manifest.folder,
        splits={split: len(manifest.names_in(split)) for split in SPLITS},
        processed=len([name for name in processed if name in manifest.sources]),
        failed=failed,
        leaks=_report_leaks(manifest),
    )


@documents_options(ImportSettings)
def import_dataset(
    source: PathLike,
    out: PathLike = DEFAULT_DATASET,
    *,
    invert: bool | None = None,
    label: str | Sequence[str] | None = None,
    crack_width: int | None = None,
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
    device: str | None = ImportSettings.device,
    jobs: int | None = ImportSettings.jobs,
    scheduler: str | None = ImportSettings.scheduler,
) -> ImportResult:
    """Make or update a dataset folder from a published set. Its held-out pictures stay whole, with their own masks.

    An option left at None is as in the dataset's last run, or else has its default.

    Args:
        source: A folder with train/, val/ or test/, or with .flist files, or one of those files. It is never changed.
        out: The dataset folder.

    Returns:
        The number of pictures in each split, those that failed, and the paintings that are in two splits.
    """
    given = ImportSettings.given(locals())
    source = Path(source)
    out = Path(out)
    survey.check_folders(source.parent if source.is_file() else source, out, also_owned=["masks"])
    with locked(out):
        manifest = open_for_building(out, "import")
        if not manifest.is_imported:
            given = _settings_of_export(source) | given
        settings = recall(manifest, "import", ImportSettings, given)
        contents = find_contents(source.resolve(), MaskSettings.part_of(settings))
        _leave_out_missing_partners(contents)
        check_polarity([entry.mask for entry in contents.entries.values() if entry.mask], settings)
        return _import(source.resolve(), contents, manifest, settings)
