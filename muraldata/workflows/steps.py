"""The steps that a pipeline can have. Each imports its function when it runs, since some load PyTorch."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from muraldata.base.messages import log
from muraldata.base.settings import Settings
from muraldata.dataset.settings import (
    AugmentSettings,
    BuildMasksSettings,
    BuildSettings,
    ExportSettings,
    ImportSettings,
    VerifySettings,
)
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.table import as_text
from muraldata.training.settings import TrainSettings


@dataclass
class State:
    """What the steps of a pipeline hand on to each other."""

    raw: Path
    dataset: Path
    checkpoints: list[Path] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # file: cause
    must_stop: bool = False


def _keep_failures(state: State, result: Any) -> None:
    state.failed |= result.failed


def _stop_if_unsound(state: State, problems: dict[str, str]) -> None:
    state.failed |= problems
    state.must_stop = bool(problems)


def _keep_checkpoint(state: State, result: Any) -> None:
    if result.best not in state.checkpoints:
        state.checkpoints.append(result.best)


def _show_scores(state: State, scores: dict[str, Any]) -> None:
    log.info("%s", as_text(scores))


def _show_path(state: State, path: Path) -> None:
    log.info("Wrote %s.", path)


@dataclass(frozen=True)
class Step:
    name: str  # of its command, and of its table in the file
    function: str  # module:name
    settings: type[Settings]
    arguments: tuple[str, ...] = ("dataset",)  # the fields of `State` that the function takes before its options
    then: Callable[[State, Any], None] | None = None  # is given what the function returned
    is_remembered: bool = False  # the dataset keeps its options, so it can be given only once

    def run(self, state: State, options: dict[str, Any]) -> None:
        function = pkgutil.resolve_name(self.function)
        result = function(*(getattr(state, name) for name in self.arguments), **options)
        if self.then:
            self.then(state, result)


# In the order in which they run.
STEPS = (
    Step(
        "import",
        "muraldata.dataset.published.importing:import_dataset",
        ImportSettings,
        arguments=("raw", "dataset"),
        then=_keep_failures,
        is_remembered=True,
    ),
    Step(
        "build-lines",
        "muraldata.dataset.sources.build:build_lines",
        BuildSettings,
        arguments=("raw", "dataset"),
        then=_keep_failures,
        is_remembered=True,
    ),
    Step("augment", "muraldata.dataset.samples.augment:augment", AugmentSettings, is_remembered=True),
    Step(
        "masks",
        "muraldata.dataset.samples.bank:build_masks",
        BuildMasksSettings,
        then=_keep_failures,
        is_remembered=True,
    ),
    Step("verify", "muraldata.dataset.storage.verify:verify", VerifySettings, then=_stop_if_unsound),
    Step("train", "muraldata.training.train:train", TrainSettings, then=_keep_checkpoint),
    Step(
        "evaluate",
        "muraldata.evaluation.evaluate:evaluate",
        EvaluateSettings,
        arguments=("dataset", "checkpoints"),
        then=_show_scores,
    ),
    Step("export", "muraldata.dataset.sharing.export:export", ExportSettings, is_remembered=True),
    Step("report", "muraldata.report.page:write_report", Settings, then=_show_path),
)
