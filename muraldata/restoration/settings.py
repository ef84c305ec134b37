"""Settings of `restore`."""

from dataclasses import dataclass

from muraldata.base.settings import OnDevice, WithJobs, setting
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.masks.settings import MaskSettings
from muraldata.models.settings import WithPlugins

MIN_SCALE = 1 / 16


@dataclass(frozen=True, kw_only=True)
class RestoreSettings(MaskSettings, WithPlugins, WithJobs, OnDevice):
    lines_mode: str = setting(
        "add",
        "Add the drawing to the lines extracted from the intact parts, let it replace them, or use no lines at all.",
        choices=("add", "replace", "none"),
    )
    align: bool = setting(True, "Correct a small turn or shift of the drawing against the intact paint.")
    draft: bool = setting(False, "Also write the model's guess at the missing lines, for a painter to correct.")
    scale: float | None = setting(
        None, "Work at this fraction of the size, such as 0.25. Default: by the strokes' width.", low=MIN_SCALE, high=1
    )
    adapt: float = setting(
        0.0, "First fit the model to this wall's intact parts, for this long.", low=0, metavar="SECONDS"
    )
    checkpoint: str | None = setting(None, "A model from `muraldata train`. Default: the bundled one.", metavar="FILE")
    dilate: int = setting(0, "Grow the mask by this many pixels, to take in the rim of the damage.", low=0, high=256)
    large_mask: bool = setting(False, "Confirm that more than half of the picture really is damaged.")
    overwrite: bool = setting(False, "Replace files that muraldata did not write, or that were edited. Never an input.")
    weights: str | None = setting(None, "Line network, if not the one that the model was trained with.")
    max_pixels: int = setting(MAX_PIXELS, "Refuse larger pictures.", low=1)
