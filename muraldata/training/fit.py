"""Setting a run up on its devices, and handing over to the loop."""

import copy
import time
from contextlib import ExitStack
from typing import Any

import torch

from muraldata.base.devices import torch_threads
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import locked
from muraldata.base.messages import duration, log
from muraldata.dataset.storage.pairs import Pairs
from muraldata.lines.settings import LineSettings
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.registry import ModelSpec, model_spec
from muraldata.models.vgg import load_vgg
from muraldata.training.batches import Stream
from muraldata.training.budget import Budget, Position
from muraldata.training.learner import Learner
from muraldata.training.logger import Logger
from muraldata.training.loop import Loop
from muraldata.training.ranks import Ranks, process_group
from muraldata.training.recipes.recipe import Recipe
from muraldata.training.registry import make_recipe, reject_unused_options
from muraldata.training.runs import Identity, RunFolder
from muraldata.training.settings import BUDGET_UNITS, VAL_PAIRS, TrainSettings
from muraldata.training.validation import VAL_BATCH_SIZES, Validation

TRIAL_PIXELS = 2 * 256**2  # of the batch that is timed
MIN_STEPS_TO_TIME = 21
LONG_RUN_S = 6 * 3600


def _spec(settings: TrainSettings, start: Checkpoint | None) -> ModelSpec:
    """A run that starts from a checkpoint keeps that one's config, but for what the user changes."""
    if start is None:
        return model_spec(settings.model, **settings.config_changes())
    if start.model_name != settings.model:
        raise MuralError(f"{start.path} holds another network than {settings.model}. Give --model {start.model_name}.")
    return model_spec(settings.model, **(start.spec.config | settings.config_changes()))


def _recipe(spec: ModelSpec, settings: TrainSettings, lines: LineSettings, is_new_run: bool) -> Recipe:
    recipe = make_recipe(spec, settings, lines)
    if is_new_run:  # one that has begun must be able to go on under the same command
        reject_unused_options(recipe)
    if recipe.needs_vgg:
        option = "--perceptual-weights FILE, or use --perceptual none"
        recipe.vgg = load_vgg(settings.perceptual, settings.perceptual_weights, option)
    return recipe


def _new_batch_sizes(recipe: Recipe, ranks: Ranks) -> list[int]:
    settings = recipe.settings
    sizes = []
    for stage in recipe.stages_to_run():
        default = recipe.cpu_batch_size if ranks.device.type == "cpu" else stage.batch_size
        sizes.append(settings.batch_size or default)
    if settings.stage2_batch_size:
        sizes[-1] = settings.stage2_batch_size
    return sizes


def _batch_sizes(recipe: Recipe, ranks: Ranks, last: Checkpoint | None) -> list[int]:
    """By stage. The defaults depend on the device, so a run keeps those with which it began."""
    stored = last.training.get("batch_sizes") if last else None
    sizes = stored or _new_batch_sizes(recipe, ranks)
    advice = "Resume with a number of processes that divides it." if stored else "Set --batch-size."
    for size in sizes:
        if size % ranks.size:
            raise SettingError(f"A batch of {size} cannot be shared equally among {ranks.size} processes. {advice}")
    return sizes


def _budget(recipe: Recipe, batch_sizes: list[int], epoch_samples: int) -> Budget:
    unit, amount = recipe.default_budget
    for name in BUDGET_UNITS:
        if given := getattr(recipe.settings, name):
            unit, amount = name, given
    shares = [stage.share for stage in recipe.stages_to_run()]
    return Budget(unit, amount, shares, batch_sizes, epoch_samples)


def _stream(recipe: Recipe, pairs: Pairs) -> Stream:
    settings = recipe.settings
    if settings.crop and settings.crop > pairs.size:
        raise SettingError(f"crop ({settings.crop}) is larger than the samples ({pairs.size} px).")
    side = min(settings.crop or recipe.crop or pairs.size, pairs.size)
    if side > recipe.model.multiple_px:
        side -= side % recipe.model.multiple_px
    roughen = recipe.roughen if settings.rough_lines else None
    return Stream(pairs, recipe.model.guide, side, roughen, settings.seed)


def _position(run: RunFolder, last: Checkpoint | None, stages: int) -> Position:
    position = Position(**last.training["position"]) if last else Position()
    position.best_psnr = run.best_psnr()
    if position.stage >= stages:  # it has finished, but lacks a best checkpoint, which ending its last stage makes
        position.stage = stages - 1
        position.steps_in_stage = 1
    return position


def _metadata(identity: Identity, pairs: Pairs, start: Checkpoint | None) -> dict[str, Any]:
    trained_on = set(start.training["trained_on"]) if start else set()
    for name in pairs.manifest.names_in("train"):
        trained_on |= pairs.manifest.sources[name].identities
    return {"settings": identity.for_checkpoint(), "size": pairs.size, "trained_on": sorted(trained_on)}


def _time_stages(loop: Loop) -> None:
    """Try each stage on a copy, so that a CPU user learns at once whether to wait."""
    trial = Learner(copy.deepcopy(loop.learner.recipe), Ranks.alone(loop.learner.device))
    stages = trial.recipe.stages_to_run()
    most_samples = max(2, TRIAL_PIXELS // loop.stream.side**2)  # BatchNorm may need two
    for index in range(loop.position.stage, len(stages)):
        batch_size = loop.budget.batch_sizes[index] // loop.learner.ranks.size
        pixels = torch.stack([loop.stream[position] for position in range(min(batch_size, most_samples))])
        trial.start_stage(stages[index])
        trial.update(stages[index], pixels, step=0, progress=0)  # the first pass prepares the kernels
        started = time.perf_counter()
        trial.update(stages[index], pixels, step=0, progress=0)
        loop.budget.record_step_time(index, (time.perf_counter() - started) * batch_size / len(pixels))


def _announce(loop: Loop) -> None:
    budget = loop.budget
    is_short = budget.unit == "steps" and budget.amount < MIN_STEPS_TO_TIME
    if loop.learner.device.type == "cpu" and budget.unit != "minutes" and not is_short:
        _time_stages(loop)
    action = f"Resuming at step {loop.position.step:,}:" if loop.position.step else "Training"
    message = f"{action} {loop.spec.name} on {loop.learner.device} in {loop.run.path}."
    seconds = budget.seconds_left(loop.position)
    if seconds is not None:
        message += f" This will take about {duration(seconds)}."
        if seconds > LONG_RUN_S:
            message += " For a shorter run, stop it and give --minutes, or use --model lite --perceptual none."
    log.info("%s", message)


def fit(run: RunFolder, identity: Identity, settings: TrainSettings, pairs: Pairs, val_pairs: Pairs) -> Position:
    """Start or resume the run, and train to its end."""
    last = run.open_last()
    start = last
    if start is None and settings.init_from:
        start = Checkpoint.open(settings.init_from)
    spec = _spec(settings, start)

    with ExitStack() as stack:
        ranks = stack.enter_context(process_group(settings.device))
        stack.enter_context(torch_threads(settings.jobs))
        stack.enter_context(torch.random.fork_rng(devices=[ranks.device] if ranks.device.type == "cuda" else []))
        recipe = _recipe(spec, settings, pairs.manifest.line_settings, is_new_run=last is None)
        stream = _stream(recipe, pairs)
        budget = _budget(recipe, _batch_sizes(recipe, ranks, last), len(pairs))
        learner = Learner(recipe, ranks)
        if start and last is None:
            learner.load_weights(start)

        if ranks.is_main:
            stack.enter_context(locked(run.path))
            run.claim(identity)
        last = run.open_last()  # again, since another command may have held the lock until now
        if last:
            learner.resume(last)
        position = _position(run, last, len(budget.shares))

        logger = None
        if ranks.is_main:
            logger = Logger(run.path, position.step)
            stack.callback(logger.close)
        kind = ranks.device.type
        validation = Validation(val_pairs, settings.val_pairs or VAL_PAIRS[kind], VAL_BATCH_SIZES[kind])
        loop = Loop(run, spec, learner, stream, budget, position, validation, logger, _metadata(identity, pairs, start))
        if ranks.is_main:
            _announce(loop)
        loop.finish()
    return position
