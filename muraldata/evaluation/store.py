"""What `evaluate` keeps in a dataset's evaluation/ folder, so that nothing is scored twice.

All of it can be made again, so a damaged file counts as a missing one.
"""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import atomic, read_json, write_json
from muraldata.evaluation.cases import Case
from muraldata.imaging.files import PictureError, read_image, write_image

KEPT_FOLDER = "evaluation/kept"
SCORES_FILE = "evaluation/scores.json"


@dataclass(frozen=True)
class PairScore:
    values: dict[str, float]
    features: np.ndarray  # (2, D): the result's and the original's
    seconds: float = 0.0  # that the method took


class KeptScores:
    """One method's scores by the key of their pair, and its results on the pairs that are shown."""

    def __init__(self, dataset: Path, key: str) -> None:
        self.key = key
        self.folder = dataset / KEPT_FOLDER / key
        self.scores: dict[str, PairScore] = {}
        self.cost: dict[str, Any] = {}
        self.device_name = ""  # where the seconds were measured
        self._unsaved_pictures: dict[str, np.ndarray] = {}
        self._has_changed = False
        with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            self._read()

    def _read(self) -> None:
        with np.load(self.folder / "scores.npz") as file:
            arrays = dict(file)
        metrics = arrays["metrics"].tolist()
        for row, pair in enumerate(arrays["pairs"].tolist()):
            values = dict(zip(metrics, arrays["values"][row].tolist(), strict=True))
            self.scores[pair] = PairScore(values, arrays["features"][row], float(arrays["seconds"][row]))
        self.cost = json.loads(arrays["cost"].item())
        self.device_name = arrays["device_name"].item()

    def covers(self, cases: Iterable[Case]) -> bool:
        return all(case.key in self.scores for case in cases)

    def add(self, pair: str, score: PairScore) -> None:
        self.scores[pair] = score
        self._has_changed = True

    def add_picture(self, pair: str, result: np.ndarray) -> None:
        self._unsaved_pictures[pair] = result

    def picture(self, pair: str) -> np.ndarray | None:
        if pair in self._unsaved_pictures:
            return self._unsaved_pictures[pair]
        path = self.folder / f"{pair}.png"
        try:
            return read_image(path) if path.exists() else None
        except PictureError:
            return None

    def save(self) -> None:
        for pair, result in self._unsaved_pictures.items():
            write_image(self.folder / f"{pair}.png", result)
        if not self._has_changed:
            return
        scores = list(self.scores.values())
        metrics = list(scores[0].values)
        with atomic(self.folder / "scores.npz") as partial:
            np.savez(
                partial,
                pairs=list(self.scores),
                metrics=metrics,
                values=[[score.values[name] for name in metrics] for score in scores],
                features=np.stack([score.features for score in scores]),
                seconds=[score.seconds for score in scores],
                cost=json.dumps(self.cost),
                device_name=self.device_name,
            )


def can_keep(dataset: Path) -> bool:
    return os.access(dataset, os.W_OK)


def read_rows(dataset: Path, comparison: str) -> list[dict[str, Any]]:
    """The rows of all methods that were scored on the pairs, and in the way, that `comparison` is the key of."""
    try:
        return read_json(dataset / KEPT_FOLDER / f"{comparison}.json", advice="").get("rows", [])
    except (FileNotFoundError, MuralError):
        return []


def write_scores(dataset: Path, comparison: str, scores: dict[str, Any]) -> None:
    write_json(dataset / KEPT_FOLDER / f"{comparison}.json", {"rows": scores["rows"]})
    write_json(dataset / SCORES_FILE, scores)


def read_scores(dataset: Path) -> dict[str, Any] | None:
    """The scores of all methods on the pairs that were scored last. None if there are none."""
    path = dataset / SCORES_FILE
    if not path.exists():
        return None
    advice = "Run muraldata evaluate again, which replaces it."
    scores = read_json(path, advice)
    if not scores.get("rows"):
        raise MuralError(f"{path} holds no scores. {advice}")
    return scores
