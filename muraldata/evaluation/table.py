"""Scores as tables of text, for the terminal and the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from muraldata.base.messages import count, printable
from muraldata.evaluation.catalog import METRICS, Metric
from muraldata.evaluation.labels import Row, label_of

Scores = dict[str, Any]
MISSING = "-"
PAIRED_METRICS = ("psnr", "ssim", "lpips", "line_f")


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]


def computed(scores: Scores, names: Iterable[str] = METRICS) -> list[Metric]:
    """Those of the named metrics that the rows have."""
    return [METRICS[name] for name in names if name in scores["rows"][0]["overall"]]


def _cell(score: dict[str, float] | None, metric: Metric, *, interval: bool, sign: str = "") -> str:
    if score is None:
        return MISSING
    mean = metric.format(score["mean"], sign)
    if not interval or score["low"] is None:
        return mean
    return f"{mean} [{metric.format(score['low'], sign)}, {metric.format(score['high'], sign)}]"


def _number(value: float | None, spec: str, scale: int = 1) -> str:
    return MISSING if value is None else format(value * scale, spec)


def _overall(title: str, rows: list[Row], metrics: list[Metric]) -> Table:
    body = []
    for row in rows:
        cells = [_cell(row["overall"][metric.name], metric, interval=metric.has_interval) for metric in metrics]
        body.append([label_of(row), *cells])
    return Table(title, ["", *(metric.heading for metric in metrics)], body)


def _by_bucket(scores: Scores, metric: Metric) -> Table:
    body = []
    for row in scores["rows"]:
        cells = [_cell(bucket[metric.name], metric, interval=False) for bucket in row["buckets"].values()]
        body.append([label_of(row), *cells])
    counts = [str(bucket["n"]) for bucket in scores["rows"][0]["buckets"].values()]
    sizes = f"{counts[0]} each" if len(set(counts)) == 1 else ", ".join(counts)
    headings = ["", *(f"{bucket} %" for bucket in scores["buckets"])]
    return Table(f"{metric.heading} by hole share (n = {sizes})", headings, body)


def _realism_and_cost(scores: Scores) -> Table:
    body = [
        [
            label_of(row),
            _number(row["overall"].get("fid"), ".4g"),
            _number(row["overall"].get("kid"), ".4g"),
            _number(row.get("parameters"), ",d"),
            _number(row.get("gflop"), ".1f"),
            _number(row["seconds_per_picture"], ".1f", scale=1000),
        ]
        for row in scores["rows"]
    ]
    title = f"Realism ({scores['feature_network'] or 'not computed'}) and cost ({scores['device']})"
    return Table(title, ["", "FID", "KID", "parameters", "GFLOP", "ms a picture"], body)


def differences(scores: Scores, metrics: list[Metric]) -> list[Table]:
    """The table of paired differences, if a method was chosen to compare against."""
    body = []
    for row in scores["rows"]:
        if difference := row.get("difference"):
            cells = [_cell(difference[metric.name], metric, interval=True, sign="+") for metric in metrics]
            body.append([label_of(row), difference["against"], *cells])
    if not body:
        return []
    headings = ["Method", "Against", *(metric.title for metric in metrics)]
    return [Table("Paired differences, with 95 % intervals from resampling sources", headings, body)]


def tables(scores: Scores) -> list[Table]:
    of_picture = [metric for metric in computed(scores) if not metric.in_hole]
    of_hole = [metric for metric in computed(scores) if metric.in_hole]
    return [
        _overall("Whole picture", scores["rows"], of_picture),
        _overall("Hole only", scores["rows"], of_hole),
        *differences(scores, computed(scores, PAIRED_METRICS)),
        *(_by_bucket(scores, metric) for metric in of_picture),
        _realism_and_cost(scores),
    ]


def sample_note(scores: Scores) -> str:
    size = f"{scores['size']} px" if scores["size"] else "their own sizes"
    return f"n = {scores['pairs']} {scores['split']} pairs of {size} from {count(scores['sources'], 'source')}."


def leak_notes(scores: Scores) -> list[str]:
    leaks = {row["method"]: len(row["seen_in_training"]) for row in scores["rows"] if row.get("seen_in_training")}
    return [f"Not a fair score: {name} was trained on {number} of these sources." for name, number in leaks.items()]


def notes(scores: Scores) -> list[str]:
    lines = [f"{sample_note(scores)} In brackets: 95 % intervals, resampled over sources.", *leak_notes(scores)]
    if any(row["condition"] == "intact" for row in scores["rows"]):
        lines.append(
            "Intact lines come from the intact picture: they stand for a perfect painter, and give away the structure."
        )
    if scores["feature_network"]:
        lines.append("FID is biased at small n. Compare FID and KID only at the same n and feature network.")
    if scores["not_computed"]:
        causes = dict.fromkeys(scores["not_computed"].values())
        lines.append(f"Not computed: {', '.join(scores['not_computed'])}. {' '.join(causes)}")
    return lines


def _as_text(table: Table) -> str:
    rows = [table.headings, *table.rows]
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [table.title]
    for label, *cells in rows:
        aligned = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        lines.append("  ".join([label.ljust(label_width), *aligned]))
    return "\n".join(lines)


def as_text(scores: Scores) -> str:
    blocks = [_as_text(table) for table in tables(scores)]
    return printable("\n\n".join([*blocks, "\n".join(notes(scores))]))
