"""`restore`: fill the damage in a scan, and keep a record that tells the invented from the original."""

import dataclasses
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from muraldata.base.devices import pick_device, torch_threads
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, sha256_of, write_json
from muraldata.base.messages import log
from muraldata.base.parallel import parallel_map
from muraldata.base.versions import library_versions
from muraldata.imaging.files import opened, require_size, write_image
from muraldata.imaging.folders import Partners, folded, list_pictures, without_suffix
from muraldata.imaging.layers import write_bits
from muraldata.imaging.morphology import dilate
from muraldata.imaging.sheets import fitted, sheet
from muraldata.lines.drawings import is_edited, read_drawing, write_drawing
from muraldata.masks.read import read_mask
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.inpainter import Inpainter
from muraldata.restoration.filling import fill_holes
from muraldata.restoration.guidance import guide_for
from muraldata.restoration.scan import SAVE_OPTIONS, Scan
from muraldata.restoration.settings import RestoreSettings

NOTE = "The pixels that are white in the mask were invented by a model. They are not evidence of the original."
SHEET_PX = 900
FRINGE_PX = 2  # the edge of a loss is blurred or stained, so the model does not take its colours from there


@dataclass(frozen=True)
class RestoreResult:
    outputs: list[Path]
    failed: dict[str, str]  # file: cause, when folders were given


@dataclass(frozen=True)
class Case:
    image: Path
    mask: Path
    lines: Path | None
    output: Path

    @property
    def inputs(self) -> dict[str, Path]:
        return {name: path for name in ("image", "mask", "lines") if (path := getattr(self, name))}

    @property
    def written(self) -> dict[str, Path]:
        endings = {"mask": ".mask-used.png", "lines": ".lines-used.png" if self.lines else ".lines.png"}
        endings |= {"fill": ".fill.png", "sheet": ".sheet.png", "record": ".json"}
        return {"result": self.output} | {name: self.output.with_suffix(ending) for name, ending in endings.items()}


def _is_ours_to_replace(record: Path, output: Path) -> bool:
    """False for someone else's file, and for the record of another result that still exists."""
    try:
        described = record.with_name(json.loads(record.read_bytes())["outputs"]["result"]["file"])
    except (ValueError, LookupError, TypeError):
        return False
    return described == output or not described.exists()


def _protect_inputs(case: Case) -> None:
    if case.output.suffix.lower() not in SAVE_OPTIONS:
        raise SettingError(
            f"The output must end in .png, .tif or .webp (or .jpg, which is lossy), not {case.output.name!r}."
        )
    for name, source in case.inputs.items():
        if not source.is_file():
            raise MuralError(f"There is no {name} file at {source}.")
        if any(path.exists() and path.samefile(source) for path in case.written.values()):
            raise MuralError(f"That output would overwrite {source}. Choose another name with -o.")
    if (record := case.written["record"]).exists() and not _is_ours_to_replace(record, case.output):
        raise MuralError(f"The record of this result would replace {record}. Choose another name with -o.")
    if is_edited(drawing := case.written["lines"]):
        raise MuralError(
            f"{drawing} has been edited and would be lost. Pass it with --lines, or choose another name with -o."
        )


def _holes(case: Case, shape: tuple[int, ...], settings: RestoreSettings) -> tuple[np.ndarray, str]:
    mask, how = read_mask(case.mask, settings.invert, settings.max_pixels)
    require_size(case.mask, mask, shape)
    share = np.count_nonzero(mask) / mask.size
    log.info("Read %s as: %s; %.1f %% is damage.", case.mask, how, 100 * share)
    if share == 0:
        raise MuralError(f"{case.mask} is empty: it marks no damage. Paint the damage white on black.")
    if (mask := dilate(mask, settings.dilate)).all():
        raise MuralError(f"{case.mask} marks the whole picture as damage, which leaves nothing to restore from.")
    if share > 0.5 and not settings.large_mask:
        raise MuralError(
            f"{case.mask} marks {100 * share:.0f} % of the picture as damage, so it is probably inverted. "
            f"{'Leave out' if settings.invert else 'Add'} --invert, or confirm it with --large-mask."
        )
    return mask, how


def _hashed(path: Path) -> dict[str, Any]:
    return {"file": path.name, "sha256": sha256_of(path)}


def _restore_one(case: Case, checkpoint: Checkpoint, model: Inpainter, settings: RestoreSettings) -> None:
    _protect_inputs(case)
    scan, files = Scan.read(case.image, settings.max_pixels), case.written
    scan.require_fit(case.output)
    mask, mask_reading = _holes(case, scan.pixels.shape, settings)
    drawing = None
    if case.lines:
        require_size(case.lines, drawing := read_drawing(case.lines, settings.max_pixels), mask.shape)
    image, hidden = scan.srgb(), dilate(mask, FRINGE_PX)
    hidden = mask if hidden.all() else hidden
    before = fitted(image, SHEET_PX).copy()
    line_settings = dataclasses.replace(checkpoint.lines, weights=settings.weights or checkpoint.lines.weights)
    guide, guide_origin = guide_for(image, mask, drawing, model.guide, line_settings, settings.device, settings.jobs)
    fringe = hidden & ~mask
    original = image[fringe]
    fill_holes(model, image, hidden, guide, settings.jobs)
    image[fringe] = original
    scan.set_fill(image, mask)

    writers = [
        lambda: scan.write(files["result"]),
        lambda: scan.write_fill(files["fill"], image, mask),
        lambda: write_bits(files["mask"], mask),
        lambda: write_drawing(files["lines"], guide),
    ]
    list(parallel_map(lambda write: write(), writers, settings.jobs, threads=True))
    write_image(files["sheet"], sheet([[before, mask, image]], ["before", "filled in", "after"], SHEET_PX))
    record = {
        "note": NOTE,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {name: _hashed(path) for name, path in case.inputs.items()},
        "outputs": {name: _hashed(path) for name, path in files.items() if name != "record"},
        "checkpoint": _hashed(checkpoint.path) | checkpoint.description(),
        "settings": {name: getattr(settings, name) for name in ("invert", "dilate", "large_mask")},
        "mask": {"read_as": mask_reading, "filled_pixels": int(np.count_nonzero(mask))},
        "guide": {"kind": model.guide, "origin": guide_origin, "settings": line_settings.as_dict()},
        "versions": library_versions("torch", "pyvips-binary"),
    }
    write_json(files["record"], record)


def _pair_folders(images: Path, masks: Path, lines: Path | None, output: Path) -> tuple[list[Case], dict[str, str]]:
    if any(folder and output.resolve().is_relative_to(folder.resolve()) for folder in (images, masks, lines)):
        raise MuralError(
            f"{output} is in a folder of inputs, which are never overwritten. Choose another folder with -o."
        )
    files, mask_files, drawings = list_pictures(images), Partners(masks, "mask"), lines and Partners(lines, "drawing")
    stems, cases, failed = Counter(without_suffix(file) for file in files), [], {}
    for file in files:
        name = without_suffix(file) if stems[without_suffix(file)] == 1 else file
        try:
            with opened(images / file, 2**62) as header:
                suffix = (
                    ".tif"
                    if header.interpretation == "cmyk" or header.get("vips-loader").startswith("tiff")
                    else ".png"
                )
            cases.append(
                Case(
                    images / file,
                    mask_files.of(file),
                    drawings.of(file) if drawings else None,
                    output / (name + suffix),
                )
            )
        except MuralError as error:
            failed[file] = getattr(error, "cause", str(error))
    used = {case.mask for case in cases}
    pictured = {folded(name) for file in files for name in (file, without_suffix(file))}
    for file in mask_files.files:
        if masks / file not in used and folded(without_suffix(file)) not in pictured:
            failed[str(masks / file)] = f"no picture of that name in {images}"
    return cases, failed


def restore(
    image: PathLike, mask: PathLike, output: PathLike, lines: PathLike | None = None, **options: Any
) -> RestoreResult:
    """Restore a file, or each file of a folder with the mask and drawing of its name. Options: `RestoreSettings`."""
    settings = RestoreSettings.parse(options)
    given = Case(Path(image), Path(mask), Path(lines) if lines else None, Path(output))
    if given.image.is_dir():
        cases, failed = _pair_folders(given.image, given.mask, given.lines, given.output)
    else:
        cases, failed = [given], {}
    checkpoint = Checkpoint.open(settings.checkpoint)
    model, outputs = checkpoint.model(pick_device(settings.device)), []
    with torch_threads(settings.jobs):
        for case in cases:
            try:
                _restore_one(case, checkpoint, model, settings)
                outputs.append(case.output)
            except MuralError as error:
                if case is given:
                    raise
                failed[str(case.image)] = str(error)
    return RestoreResult(outputs, failed)
