"""Running each method on the pairs that it has no kept score for."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from muraldata.base.devices import map_on_cores, pick_device, torch_threads
from muraldata.base.messages import progress
from muraldata.dataset.storage.pairs import Pairs
from muraldata.evaluation.cases import Case, by_picture
from muraldata.evaluation.methods import Method, composite
from muraldata.evaluation.networks import Networks
from muraldata.evaluation.scorer import Scorer, Truth
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.store import KeptScores, PairScore

GPU_BATCH_SIZE = 16
Entry = tuple[Method, KeptScores]


@dataclass(frozen=True)
class _Result:
    kept: KeptScores
    case: Case
    pixels: np.ndarray
    truth: Truth
    seconds: float


class _PictureScorer:
    """Scores all pairs of one picture, whose own features are then computed only once."""

    def __init__(
        self, pairs: Pairs, entries: Sequence[Entry], shown: Sequence[Case], scorer: Scorer, batch_size: int
    ) -> None:
        self.pairs = pairs
        self.fills = [(method.load(), kept) for method, kept in entries]
        self.shown = shown
        self.scorer = scorer
        self.batch_size = batch_size

    def _missing_results(self, cases: list[Case]) -> Iterator[_Result]:
        (features,) = self.scorer.features([self.pairs.pair(cases[0].index).image])
        for case in cases:
            pair = self.pairs.pair(case.index)
            truth = Truth(pair.image, pair.mask, pair.lines, pair.valid, features)
            for fill, kept in self.fills:
                if case.key in kept.scores:
                    continue
                started = time.perf_counter()
                pixels = composite(fill, case, pair)
                yield _Result(kept, case, pixels, truth, time.perf_counter() - started)

    def __call__(self, cases: list[Case]) -> list[tuple[KeptScores, Case, PairScore]]:
        results = self._missing_results(cases)
        scored = []
        while batch := list(itertools.islice(results, self.batch_size)):
            scores = self.scorer.score([result.pixels for result in batch], [result.truth for result in batch])
            for result, score in zip(batch, scores, strict=True):
                scored.append((result.kept, result.case, dataclasses.replace(score, seconds=result.seconds)))
                if result.case in self.shown:
                    result.kept.add_picture(result.case.key, result.pixels)
        return scored


def score_missing(
    pairs: Pairs,
    cases: Sequence[Case],
    entries: Sequence[Entry],
    shown: Sequence[Case],
    networks: Networks,
    settings: EvaluateSettings,
) -> None:
    """Complete each method's kept scores, and keep those of the new results that are to be `shown`."""
    device = pick_device(settings.device)
    on_gpu = device.type == "cuda"
    batch_size = settings.batch_size or (GPU_BATCH_SIZE if on_gpu else 1)
    with torch_threads(settings.jobs):
        score_picture = _PictureScorer(pairs, entries, shown, Scorer(networks, device), batch_size)
        for method, kept in entries:
            kept.cost = method.measure_cost(pairs.pair(cases[0].index))
            kept.device_name = torch.cuda.get_device_name(device) if on_gpu else "one CPU core"

    pictures = by_picture([case for case in cases if any(case.key not in kept.scores for _, kept in entries)])
    jobs = 1 if on_gpu else settings.jobs
    for scored in progress(map_on_cores(score_picture, pictures, jobs), "Scoring", len(pictures)):
        for kept, case, score in scored:
            kept.add(case.key, score)
