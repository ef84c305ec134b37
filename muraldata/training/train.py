"""`train`: find or make the run folder, set everything up, and hand over to the loop."""

import copy
import json
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from muraldata.base.devices import torch_threads
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, locked, write_json
from muraldata.base.messages import duration, log
from muraldata.base.seeds import key_of
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.models.checkpoints import Checkpoint
from muraldata.training.batches import Stream
from muraldata.training.budget import Budget, Position
from muraldata.training.journal import Journal, Validation
from muraldata.training.learner import Learner, make_recipe
from muraldata.training.loop import Loop
from muraldata.training.ranks import Ranks, joined
from muraldata.training.recipes.recipe import Recipe
from muraldata.training.settings import FREE_TO_CHANGE, TrainSettings


@dataclass(frozen=True)
class TrainResult:
    run: Path
    best: Path
    last: Path
    steps: int
    best_psnr: float | None


def _identity(settings: TrainSettings, pairs: Pairs) -> dict[str, Any]:
    """What makes two commands the same run."""
    return {name: value for name, value in settings.as_dict().items() if name not in FREE_TO_CHANGE} | {
        "samples": pairs.key
    }


def _claim(run: Path, identity: dict[str, Any]) -> None:
    path = run / "run.json"
    if not path.exists():
        if any(not entry.name.startswith(".") for entry in run.iterdir()):
            raise MuralError(f"{run} holds files that are not a training run. Choose another --run folder.")
        write_json(path, identity)
    earlier = json.loads(path.read_bytes())
    if changed := [name for name in earlier if earlier[name] != identity.get(name)]:
        causes = ", ".join("other samples" if name == "samples" else f"{name} {earlier[name]}" for name in changed)
        raise MuralError(
            f"{run} holds another run, with {causes}. Choose another --run folder; "
            f"add --init-from {run} to go on from its weights."
        )


def _budget(recipe: Recipe, ranks: Ranks, epoch_samples: int) -> Budget:
    settings, stages = recipe.settings, recipe.stages()
    given = [(unit, getattr(settings, unit)) for unit in ("steps", "minutes", "epochs") if getattr(settings, unit)]
    on_cpu = ranks.device.type == "cpu"
    sizes = [settings.batch_size or (recipe.cpu_batch_size if on_cpu else stage.batch_size) for stage in stages]
    sizes[-1] = settings.stage2_batch_size or sizes[-1]
    for size in sizes:
        if size % ranks.size:
            raise SettingError(
                f"A batch of {size} cannot be shared equally among {ranks.size} processes. Set --batch-size."
            )
    unit, amount = given[0] if given else recipe.default_budget
    return Budget(unit, amount, [stage.share for stage in stages], sizes, epoch_samples)


def _stream(recipe: Recipe, pairs: Pairs) -> Stream:
    settings, multiple = recipe.settings, recipe.model.multiple_px
    if settings.crop and settings.crop > pairs.size:
        raise SettingError(f"crop ({settings.crop}) is larger than the samples ({pairs.size} px).")
    side = min(settings.crop or recipe.crop or pairs.size, pairs.size) // multiple * multiple
    return Stream(pairs, recipe.model.guide, side, settings.rough_lines, settings.seed)


def _time_stages(learner: Learner, stream: Stream, budget: Budget, first_stage: int) -> None:
    """Try each stage on a copy, so that a CPU user learns at once whether to wait."""
    trial = Learner(copy.deepcopy(learner.recipe), Ranks(0, 1, learner.device))
    for index, stage in list(enumerate(trial.recipe.stages()))[first_stage:]:
        size = budget.batch_sizes[index] // learner.ranks.size
        pixels = torch.stack([stream[k] for k in range(min(size, max(1, 2 * 256**2 // stream.side**2)))])
        trial.enter(stage)
        for _ in range(2):  # the first pass prepares the kernels
            started = time.perf_counter()
            trial.update(stage, pixels, 0, 0)
        budget.step_seconds[index] = (time.perf_counter() - started) * size / len(pixels)


def _announce(loop: Loop) -> None:
    learner, budget, at = loop.learner, loop.budget, loop.at
    if learner.device.type == "cpu" and budget.unit != "minutes" and (budget.unit != "steps" or budget.amount > 20):
        _time_stages(learner, loop.stream, budget, at.stage)
    left = budget.seconds_left(at)
    log.info(
        "%s %s on %s in %s.%s%s",
        f"Resuming at step {at.step:,}:" if at.step else "Training", learner.recipe.settings.model,
        learner.device, loop.run,
        "" if left is None else f" This will take about {duration(left)}.",
        " For a shorter run, stop it and give --minutes, or use --model lite." if (left or 0) > 6 * 3600 else "",
    )  # fmt: skip


def train(shards: PathLike = DEFAULT_DATASET, **options: Any) -> TrainResult:
    """Train a model on the dataset folder `shards`, or resume the same run. Options: `TrainSettings`."""
    settings, manifest = TrainSettings.parse(options), Manifest.load(shards)
    pairs = Pairs(manifest, "train")
    identity = _identity(settings, pairs)
    run = Path(settings.run or manifest.folder / "runs" / f"{settings.model}-{key_of(identity)[:6]}")
    last = run / "last.safetensors"
    with ExitStack() as stack:
        ranks = stack.enter_context(joined(settings.device))
        stack.enter_context(torch_threads(settings.jobs))
        learner = Learner(recipe := make_recipe(settings, manifest.line_settings), ranks)
        stream, budget, at = _stream(recipe, pairs), _budget(recipe, ranks, len(pairs)), Position()
        seen = {manifest.sources[name].sha256[:12] for name in manifest.names_in("train")}
        if settings.init_from and not last.exists():
            learner.start_from(start := Checkpoint.open(settings.init_from))
            seen.update(start.training["trained_on"])
        if ranks.leads:
            stack.enter_context(locked(run))
            _claim(run, identity)
        if last.exists():
            learner.resume(start := Checkpoint.open(last))
            at, seen = Position(**start.training["position"]), set(start.training["trained_on"])
        if at.stage < len(budget.shares):
            journal = Journal(run, at.step) if ranks.leads else None
            validation = Validation(
                Pairs(manifest, "val"), settings.val_pairs or (24 if ranks.device.type == "cpu" else 600)
            )
            about = {
                "settings": identity | {"init_from": bool(settings.init_from)},
                "size": pairs.size,
                "trained_on": sorted(seen),
            }
            loop = Loop(run, learner, stream, budget, at, validation, journal, about)
            if journal:
                stack.callback(journal.close)
                _announce(loop)
            loop.finish()
        else:
            log.info("This run has already finished.")
    return TrainResult(run, run / "best.safetensors", last, at.step, at.best_psnr)
