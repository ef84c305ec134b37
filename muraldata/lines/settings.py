"""What decides a drawing and a sketch. Datasets and checkpoints both store these."""

from dataclasses import dataclass
from pathlib import Path

from muraldata.base.errors import SettingError
from muraldata.base.files import existing_file, sha256_of
from muraldata.base.seeds import key_of
from muraldata.base.settings import Settings, setting
from muraldata.base.weights import BUNDLED_DIR, hub_file


@dataclass(frozen=True, kw_only=True)
class LineSettings(Settings):
    weights: str = setting("bundled", "Line network: bundled, biped (the published DexiNed, downloaded) or a file.")
    threshold: float = setting(0.5, "Lower values draw more lines.", low=0.01, high=0.99)
    filter_diameter: int = setting(5, "Width in pixels of the smoothing (bilateral) filter; 0 is off.", low=0, high=31)
    filter_sigma: float = setting(25.0, "Strength of that filter. High values lose faint strokes.", low=1)
    scale: float = setting(1.0, "Draw at this multiple of the picture's size; 0.5 suits fine scans.", low=0.05, high=4)
    thin: bool = setting(False, "Thin strokes to one pixel.")
    min_speck: int = setting(4, "Remove marks of fewer pixels than this.", low=0, high=256)
    canny_low: float = setting(40.0, "Canny threshold that continues an edge of the sketch.", low=0)
    canny_high: float = setting(120.0, "Canny threshold that starts one.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.canny_low > self.canny_high:
            raise SettingError(f"canny_low ({self.canny_low:g}) must not be above canny_high ({self.canny_high:g}).")

    def weights_file(self) -> Path:
        if self.weights == "bundled":
            return BUNDLED_DIR / "dexined-slim.safetensors"
        if self.weights == "biped":
            return hub_file("biped", "--weights FILE")
        return existing_file(self.weights, "weights file (--weights takes bundled, biped or a file)")

    def drawing_key(self) -> str:
        """Changes whenever the same picture would get another drawing."""
        weights = "biped" if self.weights == "biped" else sha256_of(self.weights_file())
        return key_of(
            weights, self.threshold, self.filter_diameter, self.filter_sigma, self.scale, self.thin, self.min_speck
        )

    @property
    def canny(self) -> tuple[float, float]:
        return self.canny_low, self.canny_high
