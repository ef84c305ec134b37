"""A checkpoint as methods to compare, one for each condition. All go through `Restorer`, as `restore` does."""

import functools
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from muraldata.base.files import PathLike, sha256_of, stamp_of
from muraldata.base.messages import count, log
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.cases import Case
from muraldata.evaluation.methods import Fill, Method, split_name
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.models.checkpoints import BEST, BUNDLED, LAST, Checkpoint
from muraldata.models.plugins import code_files
from muraldata.models.registry import BUILT_IN

if TYPE_CHECKING:
    from muraldata.restoration.restorer import Restorer

_NOT_FOR_LABELS = ("samples", "code", "config", "init_path")


def _own_name(checkpoint: Checkpoint) -> str | None:
    """The name that the user gave the run folder or the file. None if `train` made it up."""
    path = checkpoint.path
    if path == BUNDLED:
        return "bundled"
    name = path.resolve().parent.name if path.name in (BEST, LAST) else path.stem
    is_made_up = re.fullmatch(re.escape(checkpoint.model_name) + "-[0-9a-f]{6}", name)
    return None if is_made_up else name


def _training_options(checkpoint: Checkpoint) -> dict[str, Any]:
    """Those options of `train` that a label can use to tell this run from another."""
    left_out = {*_NOT_FOR_LABELS, *checkpoint.description()}
    options = checkpoint.training.get("settings", {})
    options = {name: value for name, value in options.items() if name not in left_out and value is not None}
    if options.pop("init_from", None):
        options["fine-tuned"] = True
    return options


def _code_key(checkpoint: Checkpoint, plugins: Sequence[str]) -> list[str]:
    """Changes with the code of a user's own model."""
    if checkpoint.model_name in BUILT_IN:
        return []
    if not plugins:  # the caller's program registered it, and may have been edited since the last call
        return [uuid.uuid4().hex]
    return [sha256_of(file) for file in code_files(plugins)]


def _seen_in_training(checkpoint: Checkpoint, pairs: Pairs) -> list[str]:
    trained_on = set(checkpoint.training["trained_on"])
    manifest = pairs.manifest
    return [name for name in manifest.names_in(pairs.split) if manifest.sources[name].identities & trained_on]


class _LazyRestorer:
    """Loads the model, and PyTorch, only once a result is needed."""

    def __init__(self, checkpoint: Checkpoint, settings: EvaluateSettings) -> None:
        self.checkpoint = checkpoint
        self.settings = settings
        self._cost: dict[str, Any] = {}

    @functools.cached_property
    def restorer(self) -> "Restorer":
        from muraldata.restoration.restorer import Restorer

        # One core each, since the pictures are shared among the cores.
        return Restorer(self.checkpoint.path, self.settings.device, line_weights=self.settings.weights, jobs=1)

    def load(self, condition: str) -> Fill:
        restorer = self.restorer

        def fill(case: Case, damaged: Pair) -> np.ndarray:
            if condition == "none":
                return restorer(damaged.image, damaged.mask, lines_mode="none")
            if condition == "damaged":
                return restorer(damaged.image, damaged.mask)
            true_lines = damaged.sketch if restorer.model.guide == "sketch" else damaged.lines
            return restorer(damaged.image, damaged.mask, true_lines)

        return fill

    def measure_cost(self, pair: Pair) -> dict[str, Any]:
        """The size of the network, and the work of one pass over a whole picture."""
        from torch.nn.attention import SDPBackend, sdpa_kernel
        from torch.utils.flop_counter import FlopCounterMode

        if not self._cost:
            model = self.restorer.model
            # The counter knows no fused attention.
            with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
                model.inpaint([pair.image], [pair.mask], [pair.lines])
            self._cost["parameters"] = sum(parameter.numel() for parameter in model.parameters())
            self._cost["gflop"] = counter.get_total_flops() / 1e9
        return self._cost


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
        "ablations": checkpoint.changed_config,
        "training": _training_options(checkpoint),
        "unfinished_stage": checkpoint.unfinished_stage,
        "seen_in_training": seen,
    }
    line_weights = settings.weights or checkpoint.lines.weights
    key = key_of(about["sha256"], _code_key(checkpoint, settings.plugin), line_weights, stamp_of(Path(line_weights)))
    lazy = _LazyRestorer(checkpoint, settings)
    return [
        Method(
            key_of(key, condition),
            load=functools.partial(lazy.load, condition),
            about=about,
            condition=condition,
            measure_cost=lazy.measure_cost,
        )
        for condition in settings.condition_list
    ]
