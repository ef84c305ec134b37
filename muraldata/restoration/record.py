"""The JSON record beside a result, which tells the invented from the original."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from muraldata.base.files import sha256_of
from muraldata.base.versions import library_versions
from muraldata.imaging.tiles import extent
from muraldata.lines.offset import Offset
from muraldata.restoration.cases import Case
from muraldata.restoration.losses import Loss
from muraldata.restoration.settings import RestoreSettings

if TYPE_CHECKING:
    from muraldata.restoration.export import Restoration
    from muraldata.restoration.restorer import Restorer

NOTE = "The pixels that are white in the mask were invented by a model. They are not evidence of the original."
RECORDED_SETTINGS = ("invert", "label", "crack_width", "dilate", "large_mask", "lines_mode")


@dataclass(frozen=True)
class Claims:
    result: str  # the file name of the result that a record describes
    hashes: set[str]  # of all the files written with it


def claims_of(record: Path) -> Claims | None:
    """None if there is no such file, or if it is not a record."""
    try:
        outputs = json.loads(record.read_bytes())["outputs"]
        return Claims(str(outputs["result"]["file"]), {entry["sha256"] for entry in outputs.values()})
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def guide_origin(has_drawing: bool, lines_mode: str) -> str:
    """Where the lines that the model was shown came from."""
    if lines_mode == "none":
        return "none"
    if lines_mode == "replace":
        return "the drawing, which replaced the extracted lines"
    if has_drawing:
        return "the drawing, added to the lines extracted from the intact parts"
    return "extracted from the intact parts"


def _hashed(path: Path) -> dict[str, Any]:
    return {"file": path.name, "sha256": sha256_of(path)}


def _offset_entry(offset: Offset) -> dict[str, Any]:
    return {
        "degrees": round(offset.degrees, 2),
        "largest_px": round(offset.largest_px, 1),
        "scan_to_drawing": offset.matrix.round(6).tolist(),
    }


def _loss_entry(number: int, loss: Loss, pixel_area_mm2: float | None) -> dict[str, Any]:
    rows, columns = loss.box
    height, width = extent(loss.box)
    return {
        "number": number,
        "pixels": loss.pixels,
        "mm2": pixel_area_mm2 and round(loss.pixels * pixel_area_mm2, 6),
        "box": {"x": columns.start, "y": rows.start, "width": width, "height": height},
    }


def make_record(
    case: Case,
    written: Mapping[str, Path],
    restoration: "Restoration",
    losses: Sequence[Loss],
    restorer: "Restorer",
    settings: RestoreSettings,
) -> dict[str, Any]:
    damage = restoration.damage
    pixel_area_mm2 = restoration.before.pixel_area_mm2
    return {
        "note": NOTE,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {name: _hashed(path) for name, path in case.inputs.items()},
        "outputs": {name: _hashed(path) for name, path in written.items()},
        "checkpoint": _hashed(restorer.checkpoint.path) | restorer.checkpoint.description(),
        "settings": {name: getattr(settings, name) for name in RECORDED_SETTINGS},
        "scale": restoration.scale,
        "adapted": restoration.adaptation and dataclasses.asdict(restoration.adaptation),
        "mask": {"read_as": damage.read_as, "filled_pixels": sum(loss.pixels for loss in losses)},
        "guide": {
            "kind": restorer.model.guide,
            "origin": guide_origin(case.lines is not None, case.lines_mode),
            "settings": restorer.line_settings.as_dict(),
            "corrected_offset": damage.offset and _offset_entry(damage.offset),
        },
        "versions": library_versions("torch", "pyvips-binary"),
        "losses": [_loss_entry(number, loss, pixel_area_mm2) for number, loss in enumerate(losses, start=1)],
    }
