"""The scores that `evaluate` gives each picture, and how tables show them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # in JSON, CSV and options
    heading: str
    decimals: int
    ideal: float  # the best score is the one nearest to this
    in_hole: bool = False
    has_interval: bool = True  # in the terminal, which has no room for all of them

    @property
    def title(self) -> str:
        """The heading, where scores of the hole and of the whole picture stand together."""
        return f"{self.heading} (hole)" if self.name.endswith("_hole") else self.heading

    def shortfall(self, value: float) -> float:
        """Least for the best value."""
        return -value if self.ideal == math.inf else abs(value - self.ideal)

    def format(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.decimals}f}"


METRICS = {
    metric.name: metric
    for metric in (
        Metric("psnr", "PSNR", decimals=2, ideal=math.inf),
        Metric("ssim", "SSIM", decimals=3, ideal=math.inf),
        Metric("mse", "MSE", decimals=0, ideal=0),
        Metric("lpips", "LPIPS", decimals=3, ideal=0),
        Metric("psnr_hole", "PSNR", decimals=2, ideal=math.inf, in_hole=True),
        Metric("ssim_hole", "SSIM", decimals=3, ideal=math.inf, in_hole=True, has_interval=False),
        Metric("mse_hole", "MSE", decimals=0, ideal=0, in_hole=True, has_interval=False),
        Metric("lpips_hole", "LPIPS", decimals=3, ideal=0, in_hole=True),
        Metric("colour_bias", "colour bias", decimals=2, ideal=0, in_hole=True, has_interval=False),
        Metric("line_f", "line F", decimals=3, ideal=math.inf, in_hole=True, has_interval=False),
        Metric("detail", "detail", decimals=2, ideal=1, in_hole=True, has_interval=False),
    )
}
HEADLINE_METRICS = ("psnr", "ssim", "lpips")
