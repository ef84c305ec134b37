"""From each method's scores on single pairs to its row of the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from muraldata.evaluation.cases import Case
from muraldata.evaluation.labels import Row, label_of
from muraldata.evaluation.statistics import fid, kid, mean_with_interval
from muraldata.evaluation.store import KeptScores


def _values(kept: KeptScores, cases: Sequence[Case]) -> dict[str, np.ndarray]:
    """For each metric, one value a pair."""
    scores = [kept.scores[case.key].values for case in cases]
    return {name: np.array([values[name] for values in scores]) for name in scores[0]}


def _means(values: dict[str, np.ndarray], cases: Sequence[Case], seed: int) -> dict[str, Any]:
    sources = np.array([case.source for case in cases])
    return {name: mean_with_interval(column, sources, seed) for name, column in values.items()}


def _summary(kept: KeptScores, cases: Sequence[Case], seed: int) -> dict[str, Any]:
    summary = {"n": len(cases), **_means(_values(kept, cases), cases, seed)}
    features = np.stack([kept.scores[case.key].features for case in cases])  # (N, 2, D)
    pictures = np.array([case.picture for case in cases])
    if features.size and len(set(pictures)) > 1:
        summary["fid"] = fid(features[:, 0], features[:, 1])
        summary["kid"] = kid(features[:, 0], features[:, 1], pictures)
    return summary


def summarise(kept: KeptScores, cases: Sequence[Case], buckets: Sequence[str], seed: int) -> dict[str, Any]:
    in_bucket = {bucket: [case for case in cases if case.bucket == bucket] for bucket in buckets}
    return {
        "overall": _summary(kept, cases, seed),
        "buckets": {bucket: _summary(kept, members, seed) for bucket, members in in_bucket.items()},
    }


def median_seconds(kept: KeptScores, cases: Sequence[Case]) -> float:
    return float(np.median([kept.scores[case.key].seconds for case in cases]))


def add_differences(
    rows: Sequence[Row], kept: Sequence[KeptScores], references: Sequence[Row], cases: Sequence[Case], seed: int
) -> None:
    """Give each other row its mean difference from the reference, pair by pair.

    Of a model's several rows, the reference is the one with the same lines, or else its first.
    """
    for row, own in zip(rows, kept, strict=True):
        if row in references:
            continue
        reference = next((other for other in references if other["condition"] == row["condition"]), references[0])
        theirs = _values(kept[rows.index(reference)], cases)
        differences = {name: column - theirs[name] for name, column in _values(own, cases).items()}
        row["difference"] = {"against": label_of(reference), **_means(differences, cases, seed)}


def with_earlier_rows(rows: Sequence[Row], earlier: Sequence[Row]) -> list[Row]:
    """Copies of the rows, after those earlier ones that they neither repeat nor outdate."""

    def replaces(row: Row, old: Row) -> bool:
        same_name = row.get("given_name") and row["given_name"] == old.get("given_name")
        same_path = row.get("path") == old.get("path") and row["own_name"] == old["own_name"]
        if not same_name and not same_path:
            return False
        return row["condition"] == old["condition"] or row.get("sha256") != old.get("sha256")

    remaining = [dict(old) for old in earlier if not any(replaces(row, old) for row in rows)]
    for old in remaining:
        old.pop("difference", None)
    everything = remaining + [dict(row) for row in rows]
    paths = [None, *(row.get("path") for row in everything)]  # baselines have none, and come first
    return sorted(everything, key=lambda row: paths.index(row.get("path")))
