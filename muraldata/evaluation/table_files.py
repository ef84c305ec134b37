"""Tables for a paper (LaTeX, Markdown and CSV), and the CSV file of scores on single pairs."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from muraldata.base.files import write_text
from muraldata.evaluation.cases import Case
from muraldata.evaluation.catalog import METRICS, Metric
from muraldata.evaluation.labels import Row, label_of
from muraldata.evaluation.outputs import LATEX_MARK, MARKDOWN_MARK, PER_PICTURE_HEADINGS, TABLE_HEADINGS
from muraldata.evaluation.store import KeptScores
from muraldata.evaluation.table import MISSING, Scores, Table, computed, differences, leak_notes, sample_note

LABEL_COLUMNS = 2  # in both tables; the rest are numbers
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after a line break, these would be its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_MARKDOWN_SPECIALS = re.compile(r"([\\`*_\[\]<>|$~&])")
_MINUS_SIGN = re.compile(r"(?<!\d)-(?=\d)")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Best(str):
    """A cell to set in bold."""


def _column(means: Sequence[float | None], metric: Metric) -> list[str]:
    """The cells of one metric and bucket. Values that print alike are equally good."""
    cells = [MISSING if mean is None else metric.format(mean) for mean in means]
    shortfalls = {cell: round(metric.shortfall(float(cell)), metric.decimals) for cell in cells if cell != MISSING}
    best = min(shortfalls.values(), default=math.nan)
    return [Best(cell) if shortfalls.get(cell) == best else cell for cell in cells]


def _by_hole_share(scores: Scores, metrics: Sequence[Metric]) -> Table:
    rows = scores["rows"]
    parts = [[row["buckets"][bucket] for row in rows] for bucket in scores["buckets"]]
    parts.append([row["overall"] for row in rows])
    body = []
    for metric in metrics:
        columns = []
        for summaries in parts:
            means = [summary[metric.name]["mean"] if summary[metric.name] else None for summary in summaries]
            columns.append(_column(means, metric))
        for row, *cells in zip(rows, *columns, strict=True):
            body.append([metric.title, label_of(row), *cells])
    headings = [*TABLE_HEADINGS, *(f"{bucket} %" for bucket in scores["buckets"]), "All"]
    caption = ["Scores by hole share, with the best in bold.", sample_note(scores), *leak_notes(scores)]
    return Table(" ".join(caption), headings, body)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _latex_cell(text: str) -> str:
    escaped = _one_line(text).translate(_LATEX_ESCAPES)
    return rf"\textbf{{{escaped}}}" if isinstance(text, Best) else escaped


def _latex_row(cells: Sequence[str]) -> str:
    labels = [_latex_cell(cell) for cell in cells[:LABEL_COLUMNS]]
    numbers = [_MINUS_SIGN.sub("$-$", _latex_cell(cell)) for cell in cells[LABEL_COLUMNS:]]
    return " & ".join(labels + numbers) + r" \\"


def _as_latex(table: Table) -> str:
    alignment = "l" * LABEL_COLUMNS + "r" * (len(table.headings) - LABEL_COLUMNS)
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.2}",
        rf"\caption{{{_latex_cell(table.title)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        _latex_row(table.headings),
    ]
    blocks = [list(rows) for _, rows in itertools.groupby(table.rows, key=lambda row: row[0])]
    for number, (first, *others) in enumerate(blocks):  # a metric is named once, below a rule
        if others or number == 0:
            lines.append(r"\hline")
        lines.append(_latex_row(first))
        lines += [_latex_row(["", *row[1:]]) for row in others]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table*}", ""])


def _markdown_cell(text: str) -> str:
    escaped = _MARKDOWN_SPECIALS.sub(r"\\\1", _one_line(text))
    return f"**{escaped}**" if isinstance(text, Best) else escaped


def _as_markdown(table: Table) -> str:
    alignment = ["---"] * LABEL_COLUMNS + ["---:"] * (len(table.headings) - LABEL_COLUMNS)
    rows = [table.headings, alignment, *table.rows]
    lines = [f"| {' | '.join(map(_markdown_cell, row))} |" for row in rows]
    return "\n".join([_markdown_cell(table.title), "", *lines, ""])


def _inert(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe in front makes it text."""
    return "'" + name if name.startswith(_FORMULA_STARTS) else name


def _write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_text(path, text.getvalue())


def write_table(path: Path, scores: Scores, metric_names: Sequence[str]) -> None:
    """Methods by hole share, a block for each metric. LaTeX and Markdown also get the paired differences."""
    metrics = computed(scores, metric_names)
    table = _by_hole_share(scores, metrics)
    suffix = path.suffix.lower()
    if suffix == ".csv":
        body = [
            [metric, _inert(label), *("" if cell == MISSING else cell for cell in cells)]
            for metric, label, *cells in table.rows
        ]
        _write_csv(path, [table.headings, *body])
        return
    tables = [table, *differences(scores, metrics)]
    if suffix == ".tex":
        write_text(path, LATEX_MARK + "\n".join(map(_as_latex, tables)))
    else:
        write_text(path, MARKDOWN_MARK + "\n".join(map(_as_markdown, tables)))


def write_per_picture(path: Path, rows: Sequence[Row], kept: Sequence[KeptScores], cases: Sequence[Case]) -> None:
    names = [name for name in METRICS if name in rows[0]["overall"]]
    lines: list[Sequence[object]] = [[*PER_PICTURE_HEADINGS, *names]]
    for row, own in zip(rows, kept, strict=True):
        for case in cases:
            values = own.scores[case.key].values
            cells = ["" if math.isnan(values[name]) else values[name] for name in names]
            labels = [row["method"], row["condition"] or "", case.name, case.source, case.bucket]
            lines.append([*map(_inert, labels), *cells])
    _write_csv(path, lines)
