"""The report's charts, as PNG bytes."""

import io
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from muraldata.evaluation.catalog import HEADLINE_METRICS, Metric
from muraldata.evaluation.figure import plain_text
from muraldata.evaluation.labels import Row, label_of
from muraldata.evaluation.table import Scores, computed

DOTS_PER_INCH = 110
LEGEND_COLUMNS = 3
LEGEND_ROW_INCHES = 0.22
_DASHES = {"intact": "-", "damaged": "--", "none": ":", None: "-"}
_COLOURS = ("#6b6b6b", "#b63e2c", "#34548a", "#3f8a70", "#c78a2b", "#7a4a8c", "#3aa0c4", "#8a5a34", "#d873a8")
_MARKERS = (".", "x", "^", "s")  # change when the colours have run out
_HISTOGRAM_COLOURS = _COLOURS[2:4]  # in turn, so that the buckets can be told apart


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
    return buffer.getvalue()


def hole_share_histogram(shares: dict[str, np.ndarray]) -> bytes:
    """From the hole shares, in 0-1, of each bucket's masks."""
    figure = Figure((10, 2.6), layout="tight")
    axes = figure.add_subplot(xlabel="hole share (%)", ylabel="masks")
    for number, (bucket, values) in enumerate(shares.items()):
        low, high = map(int, bucket.split("-"))
        axes.hist(100 * values, range(low, high + 1), color=_HISTOGRAM_COLOURS[number % 2], rwidth=0.9)
    axes.set_xlim(left=0)
    return _png(figure)


def _plot_row(axes: Axes, row: Row, metric: Metric, method_number: int) -> Line2D:
    """A method's means against hole share, with their intervals as a band."""
    buckets = list(row["buckets"])
    scores = [bucket[metric.name] or {} for bucket in row["buckets"].values()]

    def series(name: str) -> np.ndarray:
        return np.array([score.get(name) for score in scores], float)  # None becomes NaN, which is not drawn

    lap, colour_number = divmod(method_number, len(_COLOURS))
    colour = _COLOURS[colour_number]
    marker = _MARKERS[lap % len(_MARKERS)]
    axes.fill_between(buckets, series("low"), series("high"), color=colour, alpha=0.07, linewidth=0)
    (line,) = axes.plot(buckets, series("mean"), linestyle=_DASHES[row["condition"]], color=colour, marker=marker)
    return line


def _bucket_figure(scores: Scores) -> Figure:
    rows = scores["rows"]
    metrics = computed(scores, HEADLINE_METRICS)
    methods = list(dict.fromkeys(row["method"] for row in rows))
    legend_height = LEGEND_ROW_INCHES * math.ceil(len(rows) / LEGEND_COLUMNS)
    figure = Figure((11, 3.7 + legend_height), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        axes.set(title=metric.heading, xlabel="hole share (%)")
        lines = [_plot_row(axes, row, metric, methods.index(row["method"])) for row in rows]
    labels = [label_of(row) for row in rows]
    figure.legend(lines, labels, loc="outside lower center", ncols=LEGEND_COLUMNS, frameon=False)
    return figure


def scores_by_bucket(scores: Scores) -> bytes:
    with plain_text():
        return _png(_bucket_figure(scores))
