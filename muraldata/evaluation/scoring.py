"""Running each method on the pairs that it has no kept score for."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from muraldata.base.devices import map_on_cores, torch_threads
from muraldata.base.messages import count, log, progress
from muraldata.dataset.storage.pairs import Pairs
from muraldata.evaluation.cases import Case, by_picture, valid_layer
from muraldata.evaluation.methods import Method, composite
from muraldata.evaluation.scorer import Scorer, Truth
from muraldata.evaluation.store import KeptScores, PairScore

GPU_BATCH_SIZE = 16


@dataclass(frozen=True)
class Entry:
    """A method with its scores."""

    method: Method
    kept: KeptScores


@dataclass(frozen=True)
class _Result:
    entry: Entry
    case: Case
    pixels: np.ndarray
    truth: Truth
    seconds: float


class _Run:
    def __init__(self, pairs: Pairs, entries: Sequence[Entry], shown: Sequence[Case], scorer: Scorer) -> None:
        self.pairs = pairs
        self.entries = entries
        self.shown = shown
        self.scorer = scorer
        self.fills = [entry.method.load() for entry in entries]
        self.on_gpu = scorer.device.type == "cuda"
        self.batch_size = scorer.settings.batch_size or (GPU_BATCH_SIZE if self.on_gpu else 1)

    def _results(self, cases: list[Case]) -> Iterator[_Result]:
        """The missing results for the pairs of one picture, whose features are computed once."""
        (features,) = self.scorer.features([self.pairs.pair(cases[0].index).image])
        for case in cases:
            pair = self.pairs.pair(case.index)
            truth = Truth(pair.image, pair.mask, pair.lines, valid_layer(pair), features)
            for entry, fill in zip(self.entries, self.fills, strict=True):
                if case.key in entry.kept.scores:
                    continue
                started = time.perf_counter()
                pixels = composite(fill, case, pair)
                yield _Result(entry, case, pixels, truth, time.perf_counter() - started)

    def score_picture(self, cases: list[Case]) -> list[tuple[Entry, Case, PairScore]]:
        results = self._results(cases)
        scored = []
        while batch := list(itertools.islice(results, self.batch_size)):
            scores = self.scorer.score([result.pixels for result in batch], [result.truth for result in batch])
            for result, score in zip(batch, scores, strict=True):
                scored.append((result.entry, result.case, dataclasses.replace(score, seconds=result.seconds)))
                if result.case in self.shown:
                    result.entry.kept.add_picture(result.case.key, result.pixels)
        return scored


def score_missing(
    pairs: Pairs, cases: Sequence[Case], entries: Sequence[Entry], shown: Sequence[Case], scorer: Scorer
) -> None:
    """Complete each entry's scores, and give it its results on the `shown` pairs."""
    unfinished = [entry for entry in entries if any(case.key not in entry.kept.scores for case in cases)]
    if len(unfinished) < len(entries):
        log.info("Kept the scores of %s from an earlier run.", count(len(entries) - len(unfinished), "row"))
    with torch_threads(1):
        if unfinished:
            _score(pairs, cases, unfinished, shown, scorer)
        for entry in entries:
            _add_missing_pictures(pairs, entry, shown)


def _score(
    pairs: Pairs, cases: Sequence[Case], entries: Sequence[Entry], shown: Sequence[Case], scorer: Scorer
) -> None:
    scorer.load()
    run = _Run(pairs, entries, shown, scorer)
    for entry in entries:
        entry.kept.cost = entry.method.measure_cost(pairs.pair(cases[0].index))
    pictures = by_picture([case for case in cases if any(case.key not in entry.kept.scores for entry in entries)])
    jobs = 1 if run.on_gpu else scorer.settings.jobs
    for scored in progress(map_on_cores(run.score_picture, pictures, jobs), "Scoring", len(pictures)):
        for entry, case, score in scored:
            entry.kept.add(case.key, score)


def _add_missing_pictures(pairs: Pairs, entry: Entry, shown: Sequence[Case]) -> None:
    for case in shown:
        if entry.kept.picture(case.key) is None:
            entry.kept.add_picture(case.key, composite(entry.method.load(), case, pairs.pair(case.index)))
