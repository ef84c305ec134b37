"""Settings of `evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from muraldata.base.errors import SettingError
from muraldata.base.settings import OnDevice, Seeded, WithJobs, reject_unknown, setting
from muraldata.evaluation.catalog import HEADLINE_METRICS, METRICS
from muraldata.models.settings import WithPlugins

CONDITIONS = {"intact": "intact lines", "damaged": "damaged lines", "none": "no lines"}
BASELINES = {"telea": "Telea", "patchmatch": "PatchMatch"}
TABLE_SUFFIXES = (".tex", ".md", ".csv")
FIGURE_SUFFIXES = (".pdf", ".png")


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(WithJobs, OnDevice, Seeded, WithPlugins):
    results: tuple[str, ...] = setting(
        (), "A folder of another tool's results on the exported pairs; repeat for more.", metavar="[NAME=]DIR"
    )
    baselines: str = setting("telea", "Classical fills to compare with, from telea,patchmatch; or none.")
    conditions: str | None = setting(None, "Where the models' lines come from. Default: intact,damaged,none.")
    split: str = setting("test", "Which fixed pairs to score.", choices=("test", "val"))
    buckets: str | None = setting(None, "Only these hole shares, such as 10-20,20-30.")
    limit: int | None = setting(None, "Score only this many pictures, evenly spread, each with all its masks.", low=1)
    against: str | None = setting(
        None, "Give each method's difference from this one, with a paired interval.", metavar="METHOD"
    )
    json: str | None = setting(None, "Also write all scores to this file.", metavar="FILE")
    per_picture: str | None = setting(None, "Write each method's scores on each pair to this CSV file.", metavar="FILE")
    table: tuple[str, ...] = setting(
        (), "Write a table of methods by hole share; repeat for more formats.", metavar="FILE.tex|.md|.csv"
    )
    table_metrics: str | None = setting(None, "The scores in that table. Default: psnr,ssim,lpips.")
    figure: tuple[str, ...] = setting(
        (), "Write the results side by side; repeat for more formats.", metavar="FILE.pdf|.png"
    )
    figure_pair: tuple[str, ...] = setting(
        (), "A row of that figure: a pair or a photograph; repeat for more. Default: one a bucket.", metavar="NAME"
    )
    features: str = setting(
        "vgg16",
        "Network for FID and KID. none also skips LPIPS, and needs no download.",
        choices=("vgg16", "inception", "none"),
    )
    perceptual_weights: str | None = setting(None, "A local file with VGG-16's ImageNet weights.", metavar="FILE")
    inception_weights: str | None = setting(
        None, "A local file with torch-fidelity's Inception weights.", metavar="FILE"
    )
    weights: str | None = setting(None, "Line network, if not the one that the dataset or the model was made with.")
    batch_size: int | None = setting(None, "Results to score at a time. Default: 1 on a CPU, 16 on a GPU.", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_unknown(self.baseline_list, BASELINES, "baseline")
        reject_unknown(self.condition_list, CONDITIONS, "condition")
        reject_unknown(self.table_metric_list, METRICS, "metric")
        if not self.condition_list:
            raise SettingError("Name at least one condition.")
        if not self.table_metric_list:
            raise SettingError("Name at least one metric.")
        _require_suffix(self.table, TABLE_SUFFIXES, "--table")
        _require_suffix(self.figure, FIGURE_SUFFIXES, "--figure")
        self._reject_unused()

    def _reject_unused(self) -> None:
        if self.perceptual_weights and self.features == "none":
            raise SettingError("--perceptual-weights has no use with --features none. Leave out one of them.")
        if self.inception_weights and self.features != "inception":
            raise SettingError("--inception-weights has no use without --features inception.")
        if self.table_metrics and not self.table:
            raise SettingError("--table-metrics has no use without --table.")
        if "lpips" in (self.table_metrics or "") and self.features == "none":
            raise SettingError("--table-metrics names LPIPS, which --features none leaves out.")
        if self.figure_pair and not self.figure:
            raise SettingError("--figure-pair has no use without --figure.")

    @property
    def output_files(self) -> list[str]:
        return [file for file in (*self.table, *self.figure, self.per_picture, self.json) if file]

    @property
    def baseline_list(self) -> list[str]:
        return [] if self.baselines == "none" else _words(self.baselines.lower())

    @property
    def condition_list(self) -> list[str]:
        return list(CONDITIONS) if self.conditions is None else _words(self.conditions)

    @property
    def bucket_list(self) -> list[str] | None:
        return None if self.buckets is None else _words(self.buckets)

    @property
    def table_metric_list(self) -> list[str]:
        return list(HEADLINE_METRICS) if self.table_metrics is None else _words(self.table_metrics)


def _require_suffix(files: tuple[str, ...], suffixes: tuple[str, ...], option: str) -> None:
    for file in files:
        if Path(file).suffix.lower() not in suffixes:
            raise SettingError(f"{option} writes {', '.join(suffixes)} files, and {file} is none of those.")
