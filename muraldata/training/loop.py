"""The one training loop."""

import dataclasses
import math
import signal
import statistics
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from muraldata.base.errors import MuralError
from muraldata.base.messages import duration, log
from muraldata.base.shell import shell_join
from muraldata.models.checkpoints import BEST, LAST, save_checkpoint
from muraldata.models.registry import ModelSpec
from muraldata.training.batches import Stream
from muraldata.training.budget import Budget, Position
from muraldata.training.learner import Learner
from muraldata.training.logger import Logger
from muraldata.training.recipes.recipe import Losses, Stage
from muraldata.training.runs import RunFolder
from muraldata.training.validation import Validation

GPU_STEPS_BETWEEN_SYNCS = 20  # reading a loss makes the host wait for the GPU
LOG_EVERY_S = 2
VALIDATIONS = 10  # in a run, unless that leaves more than VALIDATE_EVERY_S between them
VALIDATE_EVERY_S = 1800
MAX_VALIDATION_TIME_SHARE = 0.05
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc}"


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, lets the step end and be saved. A second Ctrl-C stops at once."""
    asked = threading.Event()

    def handle(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    earlier_handlers = {}
    if threading.current_thread() is threading.main_thread():
        earlier_handlers = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


@dataclass
class Loop:
    run: RunFolder
    spec: ModelSpec
    learner: Learner
    stream: Stream
    budget: Budget
    position: Position
    validation: Validation
    logger: Logger | None  # only the main rank has one, and only it validates and saves
    metadata: dict[str, Any]  # stored in each checkpoint

    def __post_init__(self) -> None:
        self.stages = self.learner.recipe.stages_to_run()
        self._clock_zero = time.monotonic() - self.position.seconds
        self._validated_at = dataclasses.replace(self.position)
        self._validated_step: int | None = None
        self._seconds_validating = 0.0
        self._saved_at_s = self.position.seconds
        self._logged_at_s = 0.0
        self._unlogged: list[dict[str, float]] = []

    @property
    def _stage(self) -> Stage:
        return self.stages[self.position.stage]

    @property
    def _before_last_stage(self) -> bool:
        return self.position.stage < len(self.stages) - 1

    def _save(self, name: str, parts: dict[str, dict[str, Tensor]]) -> None:
        if not self.learner.is_finite():
            raise self._diverged("a weight")
        training = self.metadata | {
            "position": dataclasses.asdict(self.position),
            "batch_sizes": self.budget.batch_sizes,
            "unfinished_stage": self._stage.name if self._before_last_stage else None,
            "finished": self.position.stage == len(self.stages),
        }
        save_checkpoint(self.run.path / name, parts, self.spec, self.learner.recipe.lines, training)

    def _save_last(self) -> None:
        if self.logger:
            self._save(LAST, self.learner.state())
            self._saved_at_s = self.position.seconds

    def _save_if_best(self, psnr: float) -> None:
        if self._before_last_stage:
            return  # these weights are not the whole model, however well they score
        if self.position.best_psnr is None or psnr > self.position.best_psnr:
            self.position.best_psnr = psnr
            self._save(BEST, {"model": self.learner.result.state_dict()})

    def _diverged(self, what: str) -> MuralError:
        advice = "Start again with a lower --learning-rate, or with --precision fp32."
        if self.run.last.exists():
            advice += f" To go on from the weights saved before that, add --init-from {shell_join(self.run.last)}."
        return MuralError(f"Training stopped at step {self.position.step}: {what} is not finite. {advice}")

    def _time_left(self) -> str:
        left = self.budget.seconds_left(self.position)
        return "" if left is None else f", {duration(left)} left"

    def _validate(self) -> None:
        step = self.position.step
        if not self.logger or self._validated_step == step:
            return
        started = time.monotonic()
        preview = self.run.path / "previews" / f"step-{step:07d}.png"
        metrics = self.validation(self.learner.result, self.learner.dtype, preview, self.learner.parts)
        self.logger.log(step, self._stage.name, self.position.seconds, metrics)
        log.info(
            "Step %d (%s): validation PSNR %.2f dB%s.", step, self._stage.name, metrics["val_psnr"], self._time_left()
        )
        self._save_if_best(metrics["val_psnr"])
        self._save_last()
        self._validated_at = dataclasses.replace(self.position)
        self._validated_step = step
        self._seconds_validating += time.monotonic() - started

    def _validation_is_due(self) -> bool:
        if self._seconds_validating > MAX_VALIDATION_TIME_SHARE * self.position.seconds:
            return False
        progress_since = self.budget.progress(self.position) - self.budget.progress(self._validated_at)
        seconds_since = self.position.seconds - self._validated_at.seconds
        return progress_since >= 1 / VALIDATIONS or seconds_since > VALIDATE_EVERY_S

    def _sync_losses(self, recent: list[Losses], stop_asked: bool) -> bool:
        """Bring the losses to the host, agree on the time, and tell whether any rank was asked to stop."""
        names = list(recent[0])
        means = torch.stack([torch.stack([losses[name] for name in names]) for losses in recent]).mean(dim=0)
        elapsed = time.monotonic() - self._clock_zero - self.position.seconds
        local = torch.cat([means, means.new_tensor([elapsed, stop_asked])])
        *values, elapsed, stops = self.learner.ranks.mean(local).tolist()
        losses = dict(zip(names, values, strict=True))
        for name, value in losses.items():
            if not math.isfinite(value):
                raise self._diverged(f"the loss {name}")
        self._unlogged.append(losses)
        self.position.seconds += elapsed
        self.budget.record_step_time(self.position.stage, elapsed / len(recent))
        return stops > 0

    def _log_losses(self) -> None:
        """Log the mean of each loss since the last time."""
        if self.logger and self._unlogged:
            names = dict.fromkeys(name for row in self._unlogged for name in row)
            means = {name: statistics.fmean(row[name] for row in self._unlogged if name in row) for name in names}
            self.logger.log(self.position.step, self._stage.name, self.position.seconds, means)
        self._unlogged = []
        self._logged_at_s = self.position.seconds

    def _train_until_sync(self, batches: Iterator[Tensor]) -> list[Losses]:
        position = self.position
        recent = []
        for _ in range(GPU_STEPS_BETWEEN_SYNCS if self.learner.device.type == "cuda" else 1):
            recent.append(
                self.learner.update(self._stage, next(batches), position.step, self.budget.progress(position))
            )
            position.count_step(self.budget.batch_sizes[position.stage])
            if self.budget.stage_is_over(position):
                break
        return recent

    def _stage_batches(self) -> Generator[Tensor, None, None]:
        batch_size = self.budget.batch_sizes[self.position.stage]
        return self.stream.batches(self.position.samples, batch_size, self.learner.ranks, self.learner.settings.jobs)

    def _run_stage(self, batches: Iterator[Tensor], bar: "tqdm[Any]", stop: threading.Event) -> None:
        position = self.position
        settings = self.learner.settings
        self.learner.start_stage(self._stage)
        while not self.budget.stage_is_over(position):
            recent = self._train_until_sync(batches)
            if self._sync_losses(recent, stop.is_set()):
                self._log_losses()
                self._save_last()
                raise KeyboardInterrupt
            bar.set_description_str(f"{self._stage.name}, step {position.step:,}{self._time_left()}", refresh=False)
            bar.update(self.budget.progress(position) - bar.n)
            if position.seconds - self._logged_at_s > LOG_EVERY_S:
                self._log_losses()
            if self._validation_is_due():
                self._validate()
            if position.seconds - self._saved_at_s >= 60 * settings.save_minutes:
                self._save_last()
        self._log_losses()
        self._validate()

    def finish(self) -> None:
        """Train from `position` to the end of the budget."""
        bar = tqdm(total=1, bar_format=BAR_FORMAT, leave=False, disable=None if self.logger else True)
        with stop_requests() as stop, bar:
            while self.position.stage < len(self.stages):
                with closing(self._stage_batches()) as batches:
                    self._run_stage(batches, bar, stop)
                self.position.next_stage()
        self._save_last()
