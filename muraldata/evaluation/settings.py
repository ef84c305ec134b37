"""Settings of `evaluate`."""

from dataclasses import dataclass

from muraldata.base.errors import SettingError
from muraldata.base.settings import OnDevice, Seeded, WithJobs, reject_unknown, setting

CONDITIONS = {
    "intact": "lines from the intact picture",
    "damaged": "lines from the damaged picture only",
    "none": "no lines",
}


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(WithJobs, OnDevice, Seeded):
    json: str | None = setting(None, "Also write all scores to this file.", metavar="FILE")
    results: str | None = setting(
        None, "Also score this folder of another tool's results on the exported pairs.", metavar="DIR"
    )
    split: str = setting("test", "Which fixed pairs to score.", choices=("test", "val"))
    buckets: str | None = setting(None, "Only these hole shares, such as 10-20,20-30.")
    conditions: str = setting(",".join(CONDITIONS), "Where the models' lines come from.")
    features: str = setting(
        "vgg16",
        "Network for FID and KID. none also skips LPIPS, and needs no download.",
        choices=("vgg16", "inception", "none"),
    )
    perceptual_weights: str | None = setting(None, "A local file with VGG-16's ImageNet weights.", metavar="FILE")
    inception_weights: str | None = setting(
        None, "A local file with torch-fidelity's Inception weights.", metavar="FILE"
    )
    weights: str | None = setting(None, "Line network, if not the one that the dataset was built with.")
    limit: int | None = setting(None, "Score only this many crops, evenly spread, each with all its masks.", low=1)
    batch_size: int | None = setting(None, "Pairs at a time. Default: 1 on a CPU, 16 on a GPU.", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unknown(self.condition_list, CONDITIONS, "condition")
        if not self.condition_list:
            raise SettingError("Name at least one condition.")

    @property
    def condition_list(self) -> list[str]:
        return list(dict.fromkeys(self.conditions.replace(",", " ").split()))

    @property
    def bucket_list(self) -> list[str] | None:
        return self.buckets.replace(",", " ").split() if self.buckets else None
