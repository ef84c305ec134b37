"""`evaluate`: score restorers on the fixed held-out pairs."""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, write_json
from muraldata.base.messages import count, log
from muraldata.base.seeds import key_of
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.base.versions import code_key, library_versions
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.dataset.storage.whole_pairs import open_pairs
from muraldata.evaluation import store, summary
from muraldata.evaluation.cases import Case, choose_cases, find_case, one_a_bucket
from muraldata.evaluation.checkpoints import from_checkpoint
from muraldata.evaluation.labels import Row, find_rows, label_of, name_rows
from muraldata.evaluation.methods import Method, baseline, composite, from_folder
from muraldata.evaluation.networks import Networks
from muraldata.evaluation.outputs import require_replaceable
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.table import Scores
from muraldata.evaluation.table_files import write_per_picture, write_table
from muraldata.models.plugins import load_plugins

Paths = PathLike | Sequence[PathLike]


def _checkpoint_list(checkpoints: PathLike | Iterable[PathLike], settings: EvaluateSettings) -> list[PathLike]:
    given = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
    if given:
        return given
    if settings.plugin:
        raise SettingError("--plugin has no use without --checkpoint.")
    if not settings.results:
        return ["bundled"]
    if settings.conditions:
        raise SettingError("--conditions has no use without --checkpoint: another tool has chosen its own lines.")
    return []


def _methods(
    checkpoints: list[PathLike], pairs: Pairs, cases: Sequence[Case], settings: EvaluateSettings
) -> list[Method]:
    load_plugins(settings.plugin)
    methods = [baseline(name, settings.seed) for name in settings.baseline_list]
    for checkpoint in checkpoints:
        methods += from_checkpoint(checkpoint, pairs, settings)
    return methods + [from_folder(folder, cases) for folder in settings.results]


def _without_paths(scores: Scores) -> Scores:
    """Scores get published, and so must not show the user's folders."""
    rows = [{name: value for name, value in row.items() if name != "path"} for row in scores["rows"]]
    return scores | {"rows": rows}


class _Evaluation:
    """One call of `evaluate`. Whatever the user can get wrong is found on construction, before any work."""

    def __init__(self, manifest: Manifest, checkpoints: list[PathLike], settings: EvaluateSettings) -> None:
        self.settings = settings
        self.manifest = manifest
        self.pairs = open_pairs(manifest, settings.split, settings.bucket_list)
        self.cases = choose_cases(self.pairs, settings.limit)
        self.buckets = [name for name in self.pairs.buckets if any(case.bucket == name for case in self.cases)]
        self.report_cases = one_a_bucket(self.cases, self.buckets)
        self.figure_cases = [find_case(self.cases, name) for name in settings.figure_pair] or self.report_cases

        self.methods = _methods(checkpoints, self.pairs, self.cases, settings)
        self.rows: list[Row] = [{"method": "", "condition": one.condition, **one.about} for one in self.methods]
        name_rows(self.rows)
        self.references = find_rows(self.rows, settings.against) if settings.against else []

        self.networks = Networks.find(settings, manifest.line_settings)
        if "lpips" in (settings.table_metrics or "") and not self.networks.vgg_file:
            raise MuralError(f"--table-metrics names LPIPS. {self.networks.why_no_vgg}")
        self.versions = library_versions("torch")
        self.setup_key = key_of(self.networks.key(), code_key(), self.versions, settings.device)
        self.kept = [store.KeptScores(manifest.folder, key_of(self.setup_key, one.key)) for one in self.methods]

    def score(self) -> None:
        entries = list(zip(self.methods, self.kept, strict=True))
        unfinished = [(method, kept) for method, kept in entries if not kept.covers(self.cases)]
        if len(unfinished) < len(entries):
            log.info("Kept the scores of %s from an earlier run.", count(len(entries) - len(unfinished), "row"))
        shown = self.report_cases + self.figure_cases
        try:
            if unfinished:
                from muraldata.evaluation.scoring import score_missing  # which loads PyTorch

                score_missing(self.pairs, self.cases, unfinished, shown, self.networks, self.settings)
            for (method, kept), case in itertools.product(entries, shown):
                if kept.picture(case.key) is None:
                    kept.add_picture(case.key, composite(method.load(), case, self.pairs.pair(case.index)))
        finally:  # so that a run which was stopped goes on from here
            if store.can_keep(self.manifest.folder):
                for kept in self.kept:
                    kept.save()

    def summarise(self) -> Scores:
        seed = self.settings.seed
        for row, method, kept in zip(self.rows, self.methods, self.kept, strict=True):
            row |= kept.cost
            row["key"] = kept.key
            row["seconds_per_picture"] = summary.median_seconds(kept, self.cases) if method.is_timed else None
            row |= summary.summarise(kept, self.cases, self.buckets, seed)
        if self.references:
            summary.add_differences(self.rows, self.kept, self.references, self.cases, seed)
        sides = {side for case in self.cases for side in case.shape}
        return {
            "split": self.settings.split,
            "size": sides.pop() if len(sides) == 1 else None,
            "pairs": len(self.cases),
            "sources": len({case.source for case in self.cases}),
            "buckets": self.buckets,
            "data_key": open_pairs(self.manifest, self.settings.split, self.buckets).key,
            "shown": [{"index": case.index, "key": case.key} for case in self.report_cases],
            "device": ", ".join(sorted({kept.device_name for kept in self.kept})),
            "feature_network": self.networks.feature_network,
            "not_computed": self.networks.not_computed,
            "versions": self.versions,
            "rows": self.rows,
        }

    def keep_for_report(self, scores: Scores) -> None:
        """The report shows every method that was scored on these pairs in this way, in whichever run."""
        folder = self.manifest.folder
        if not store.can_keep(folder):
            return
        comparison = key_of(self.setup_key, [case.key for case in self.cases])
        rows = summary.with_earlier_rows(self.rows, store.read_rows(folder, comparison))
        name_rows(rows)
        store.write_scores(folder, comparison, scores | {"rows": rows})

    def write_files(self, scores: Scores) -> None:
        settings = self.settings
        if settings.json:
            write_json(Path(settings.json), scores)
        if settings.per_picture:
            write_per_picture(Path(settings.per_picture), self.rows, self.kept, self.cases)
        for file in settings.table:
            write_table(Path(file), scores, settings.table_metric_list)
        for file in settings.figure:
            self._write_figure(Path(file))
        if settings.output_files:
            log.info("Wrote %s.", ", ".join(settings.output_files))

    def _write_figure(self, path: Path) -> None:
        from muraldata.evaluation.figure import FigureRow, write_figure  # matplotlib is slow to load

        rows = []
        for case in self.figure_cases:
            results = [kept.picture(case.key) for kept in self.kept]
            rows.append(FigureRow(self.pairs.pair(case.index), [result for result in results if result is not None]))
        write_figure(path, rows, [label_of(row) for row in self.rows])


@documents_options(EvaluateSettings)
def evaluate(
    shards: PathLike = DEFAULT_DATASET,
    checkpoints: PathLike | Iterable[PathLike] = (),
    *,
    results: Paths = EvaluateSettings.results,
    baselines: str = EvaluateSettings.baselines,
    conditions: str | None = EvaluateSettings.conditions,
    split: str = EvaluateSettings.split,
    buckets: str | None = EvaluateSettings.buckets,
    limit: int | None = EvaluateSettings.limit,
    against: str | None = EvaluateSettings.against,
    json: PathLike | None = EvaluateSettings.json,
    per_picture: PathLike | None = EvaluateSettings.per_picture,
    table: Paths = EvaluateSettings.table,
    table_metrics: str | None = EvaluateSettings.table_metrics,
    figure: Paths = EvaluateSettings.figure,
    figure_pair: str | Sequence[str] = EvaluateSettings.figure_pair,
    features: str = EvaluateSettings.features,
    perceptual_weights: PathLike | None = EvaluateSettings.perceptual_weights,
    inception_weights: PathLike | None = EvaluateSettings.inception_weights,
    weights: PathLike | None = EvaluateSettings.weights,
    batch_size: int | None = EvaluateSettings.batch_size,
    plugin: Paths = EvaluateSettings.plugin,
    seed: int = EvaluateSettings.seed,
    device: str | None = EvaluateSettings.device,
    jobs: int | None = EvaluateSettings.jobs,
) -> dict[str, Any]:
    """Score models, classical fills and other tools' results on a dataset's fixed pairs.

    Scores are kept in the dataset folder, so a later call computes only those that it lacks.

    Args:
        shards: The dataset folder.
        checkpoints: The models to score: files, run folders or "bundled", each with an optional "NAME=" in front.
            With none, the bundled model is scored, unless `results` are given.

    Returns:
        The scores, laid out as docs/evaluation.md describes under "JSON".
    """
    settings = EvaluateSettings.from_arguments(locals())
    models = _checkpoint_list(checkpoints, settings)
    for file in settings.output_files:
        require_replaceable(Path(file))
    evaluation = _Evaluation(Manifest.load(shards), models, settings)
    evaluation.score()
    scores = evaluation.summarise()
    evaluation.keep_for_report(scores)
    scores = _without_paths(scores)
    evaluation.write_files(scores)
    return scores
