"""Scores as tables of text, for the terminal and the report."""

from dataclasses import dataclass
from typing import Any

from muraldata.base.messages import count
from muraldata.evaluation.settings import CONDITIONS

SCORES_FILE, SHEET_FILE = "evaluation/scores.json", "evaluation/sheet.png"  # the latest, below the dataset folder
# name: heading, decimals
METRICS = {"psnr": ("PSNR", 2), "ssim": ("SSIM", 3), "mse": ("MSE", 0), "lpips": ("LPIPS", 3)}
HOLE_METRICS = {f"{name}_hole": style for name, style in METRICS.items()} | {
    "colour_bias": ("colour bias", 2),
    "line_f": ("line F", 3),
}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]  # the first holds the headings


def label_of(row: dict[str, Any]) -> str:
    lines = {"intact": " (intact lines)", "damaged": " (damaged lines)", "none": " (no lines)", None: ""}
    return str(row["method"]) + lines[row["condition"]]


def _cell(score: dict[str, float] | None, decimals: int, interval: bool) -> str:
    if score is None:
        return "-"
    bounds = (
        f" [{score['low']:.{decimals}f}, {score['high']:.{decimals}f}]" if interval and score["low"] is not None else ""
    )
    return f"{score['mean']:.{decimals}f}{bounds}"


def _figure(value: float | None, spec: str, unit: float = 1) -> str:
    return "-" if value is None else format(value * unit, spec)


def tables(scores: dict[str, Any]) -> list[Table]:
    rows, found = scores["rows"], []
    for title, metrics in (("Whole picture", METRICS), ("Hole only", HOLE_METRICS)):
        shown = {name: style for name, style in metrics.items() if name in rows[0]["overall"]}
        body = [
            [
                label_of(r),
                *(
                    _cell(r["overall"][name], decimals, name[:4] in ("psnr", "lpip") or metrics is METRICS)
                    for name, (_, decimals) in shown.items()
                ),
            ]
            for r in rows
        ]
        found.append(Table(title, [["", *(heading for heading, _ in shown.values())], *body]))
    for name, (heading, decimals) in METRICS.items():
        if name in rows[0]["overall"]:
            body = [
                [label_of(r), *(_cell(bucket[name], decimals, False) for bucket in r["buckets"].values())] for r in rows
            ]
            title = f"{heading} by hole share (n = {scores['pairs'] // len(scores['buckets'])} each)"
            found.append(Table(title, [["", *(f"{bucket} %" for bucket in scores["buckets"])], *body]))
    body = [
        [
            label_of(r),
            *(_figure(r["overall"].get(name), ".4g") for name in ("fid", "kid")),
            _figure(r.get("parameters"), ",d"),
            _figure(r.get("gflop"), ".1f"),
            _figure(r["seconds_per_picture"], ".1f", 1000),
        ]
        for r in rows
    ]
    title = f"Realism ({scores['feature_network'] or 'not computed'}) and cost ({scores['device']})"
    return [*found, Table(title, [["", "FID", "KID", "parameters", "GFLOP", "ms a picture"], *body])]


def notes(scores: dict[str, Any]) -> list[str]:
    used = dict.fromkeys(row["condition"] for row in scores["rows"] if row["condition"])
    leaked = {row["method"]: len(row["seen_in_training"]) for row in scores["rows"] if row.get("seen_in_training")}
    lines = [
        f"n = {scores['pairs']} {scores['split']} pairs of {scores['size']} px "
        f"from {count(scores['sources'], 'source')}. In brackets: 95 % intervals, resampled over sources.",
        *(f"Not a fair score: {name} was trained on {number} of these sources." for name, number in leaked.items()),
    ]
    if "intact" in used:
        lines.append(
            f"Intact lines are {CONDITIONS['intact']}: they stand for a perfect painter, and give away the structure."
        )
    if scores["feature_network"]:
        lines.append("FID is biased at small n. Compare FID and KID only at the same n and feature network.")
    if scores["not_computed"]:
        lines.append(
            f"Not computed: {', '.join(scores['not_computed'])}. {next(iter(scores['not_computed'].values()))}"
        )
    return lines


def as_text(scores: dict[str, Any]) -> str:
    blocks = []
    for table in tables(scores):
        widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table.rows]
        blocks.append("\n".join([table.title, *lines]))
    return "\n\n".join([*blocks, "\n".join(notes(scores))])
