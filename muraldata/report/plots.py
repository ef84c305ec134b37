"""The report's charts, as PNG bytes."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from muraldata.evaluation.table import METRICS, label_of

_DASHES = {"intact": "-", "damaged": "--", "none": ":", None: "-"}
_COLOURS = ("#6b6b6b", "#b63e2c", "#34548a", "#3f8a70", "#c78a2b", "#7a4a8c")


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()


def hole_share_histogram(shares: dict[str, np.ndarray]) -> bytes:
    figure = Figure((10, 2.6), layout="tight")
    axes = figure.add_subplot(xlabel="hole share (%)", ylabel="masks", xlim=(0, 60))
    for number, values in enumerate(shares.values()):
        axes.hist(100 * values, range(10 * number, 10 * number + 11), color=_COLOURS[2 + number % 2], rwidth=0.9)
    return _png(figure)


def scores_by_bucket(scores: dict[str, Any]) -> bytes:
    rows, figure = scores["rows"], Figure((11, 4), layout="constrained")
    shown = [name for name in ("psnr", "ssim", "lpips") if name in rows[0]["overall"]]
    methods = list(dict.fromkeys(row["method"] for row in rows))
    for axes, name in zip(figure.subplots(1, len(shown)), shown, strict=True):
        axes.set(title=METRICS[name][0], xlabel="hole share (%)")
        lines = []
        for row in rows:
            colour = _COLOURS[methods.index(row["method"]) % len(_COLOURS)]
            mean, low, high = (
                np.array([b[name][key] for b in row["buckets"].values()], float) for key in ("mean", "low", "high")
            )
            lines += axes.plot(scores["buckets"], mean, _DASHES[row["condition"]], color=colour, marker=".")
            axes.fill_between(scores["buckets"], low, high, color=colour, alpha=0.07, linewidth=0)
    legend = figure.legend(lines, [label_of(row) for row in rows], loc="outside lower center", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a $ in a run's name is not a formula
    return _png(figure)
