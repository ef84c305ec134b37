"""A checkpoint as methods to compare, one for each condition. All go through `Restorer`, as `restore` does."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from muraldata.base.files import PathLike, sha256_of
from muraldata.base.messages import count, log
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.cases import Case
from muraldata.evaluation.methods import Fill, Method, split_name
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.models.checkpoints import BUNDLED, Checkpoint
from muraldata.restoration.restorer import Restorer

_CHECKPOINT_STEMS = ("best", "last")  # of the files in a run folder
_GENERATED_RUN_NAME = re.compile(r".+-[0-9a-f]{6}")


def _own_name(checkpoint: Checkpoint) -> str | None:
    """The name that the user gave the run folder or the file. None if `train` made it up."""
    path = checkpoint.path
    if path == BUNDLED:
        return "bundled"
    name = path.resolve().parent.name if path.stem in _CHECKPOINT_STEMS else path.stem
    if name.startswith(checkpoint.model_name) and _GENERATED_RUN_NAME.fullmatch(name):
        return None
    return name


def _ablations(checkpoint: Checkpoint) -> dict[str, Any]:
    """The fields of the model's config that are not at their default."""
    return checkpoint.changed_config


def _training_options(checkpoint: Checkpoint) -> dict[str, Any]:
    """Those options of `train` that a label can use to tell this run from another."""
    left_out = {"samples", "plugin", *checkpoint.description()}
    options = checkpoint.training.get("settings", {})
    options = {name: value for name, value in options.items() if name not in left_out and value is not None}
    if options.pop("init_from", None):
        options["fine-tuned"] = True
    return options


def _seen_in_training(checkpoint: Checkpoint, pairs: Pairs) -> list[str]:
    trained_on = set(checkpoint.training["trained_on"])
    manifest = pairs.manifest
    return [name for name in manifest.names_in(pairs.split) if manifest.sources[name].identities & trained_on]


def _cost(restorer: Restorer, pair: Pair) -> dict[str, Any]:
    """The size of the network, and the work of one pass over a whole picture."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # it cannot count fused attention
        restorer.model.inpaint([pair.image], [pair.mask], [pair.lines])
    return {
        "parameters": sum(parameter.numel() for parameter in restorer.model.parameters()),
        "gflop": counter.get_total_flops() / 1e9,
    }


def _restore(restorer: Restorer, condition: str, case: Case, damaged: Pair) -> np.ndarray:
    if condition == "none":
        return restorer(damaged.image, damaged.mask, lines_mode="none")
    if condition == "damaged":
        return restorer(damaged.image, damaged.mask)
    true_lines = damaged.sketch if restorer.model.guide == "sketch" else damaged.lines
    return restorer(damaged.image, damaged.mask, true_lines)


def from_checkpoint(given: PathLike, pairs: Pairs, settings: EvaluateSettings) -> list[Method]:
    """For a file, a run folder or "bundled", any of them with NAME= in front."""
    given_name, path = split_name(given)
    checkpoint = Checkpoint.open(path)
    seen = _seen_in_training(checkpoint, pairs)
    if seen:
        log.warning("%s was trained on %s of this split, so its scores are too good.", path, count(len(seen), "source"))
    about = {
        "model": checkpoint.model_name,
        "path": str(checkpoint.path.resolve()),
        "sha256": sha256_of(checkpoint.path),
        "given_name": given_name,
        "own_name": _own_name(checkpoint),
        "description": checkpoint.description(),
        "ablations": _ablations(checkpoint),
        "training": _training_options(checkpoint),
        "seen_in_training": seen,
    }
    plugins = [sha256_of(Path(file)) for file in settings.plugin]
    line_weights = settings.weights or checkpoint.lines.weights
    if Path(line_weights).is_file():
        line_weights = sha256_of(Path(line_weights))

    @functools.cache
    def restorer() -> Restorer:
        return Restorer(checkpoint.path, settings.device, line_weights=settings.weights, jobs=1)

    def load(condition: str) -> Fill:
        return functools.partial(_restore, restorer(), condition)

    costs: dict[str, Any] = {}

    def measure_cost(pair: Pair) -> dict[str, Any]:
        if not costs:
            costs.update(_cost(restorer(), pair))
        return costs

    return [
        Method(
            key_of(about["sha256"], condition, line_weights, plugins),
            load=functools.partial(load, condition),
            condition=condition,
            about=about,
            measure_cost=measure_cost,
        )
        for condition in settings.condition_list
    ]
