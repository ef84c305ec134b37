"""Settings of `edit`."""

from dataclasses import dataclass

from muraldata.base.settings import OnDevice, WithJobs, setting
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.models.settings import WithPlugins
from muraldata.restoration.settings import MIN_SCALE

USUAL_PORT = 8642


@dataclass(frozen=True, kw_only=True)
class EditSettings(WithPlugins, WithJobs, OnDevice):
    port: int | None = setting(
        None, f"Port on this machine. Default: {USUAL_PORT}, or a free one if that is taken.", low=0, high=65535
    )
    browser: bool = setting(True, "Open the editor in your browser.")
    layers: str | None = setting(
        None, "Keep the layers and results here. Default: NAME.layers, beside what you open.", metavar="FOLDER"
    )
    scale: float | None = setting(
        None, "Work at this fraction of the size, such as 0.25. Default: by the strokes' width.", low=MIN_SCALE, high=1
    )
    checkpoint: str | None = setting(None, "A model from `muraldata train`. Default: the bundled one.", metavar="FILE")
    max_pixels: int = setting(MAX_PIXELS, "Refuse larger pictures.", low=1)
