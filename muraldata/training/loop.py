"""The one training loop."""

import dataclasses
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from muraldata.base.errors import MuralError
from muraldata.base.messages import duration, log
from muraldata.models.checkpoints import save_checkpoint
from muraldata.models.settings import ModelSettings
from muraldata.training.batches import Stream
from muraldata.training.budget import Budget, Position
from muraldata.training.journal import Journal, Validation
from muraldata.training.learner import Learner
from muraldata.training.recipes.recipe import Stage, Terms

GPU_STEPS_BETWEEN_LOOKS = 20  # reading a loss makes the host wait for the GPU
LOG_EVERY_S = 2
VALIDATIONS, VALIDATE_EVERY_S, VALIDATION_TIME_SHARE = 10, 1800, 0.05


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, lets the step end and be saved. A second Ctrl-C stops at once."""
    asked = threading.Event()

    def handle(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = [signal.signal(number, handle) for number in numbers]
    try:
        yield asked
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@dataclass
class Loop:
    run: Path
    learner: Learner
    stream: Stream
    budget: Budget
    at: Position
    validation: Validation
    journal: Journal | None  # only the leading rank writes anything
    about: dict[str, Any]  # stored in each checkpoint
    _validated: Position = field(init=False)
    _validating_s: float = 0.0
    _saved_s: float = 0.0
    _logged_s: float = 0.0
    _unlogged: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._validated, self._saved_s = dataclasses.replace(self.at), self.at.seconds
        self._clock_zero = time.monotonic() - self.at.seconds

    def _save(self, name: str, parts: dict[str, dict[str, torch.Tensor]]) -> None:
        recipe = self.learner.recipe
        if not self.learner.is_finite():
            raise self._diverged("a weight")
        training = self.about | {"position": vars(self.at)}
        save_checkpoint(self.run / name, parts, ModelSettings.part_of(recipe.settings), recipe.lines, training)

    def _save_last(self) -> None:
        if self.journal:
            self._save("last.safetensors", self.learner.state())
            self._saved_s = self.at.seconds

    def _diverged(self, what: str) -> MuralError:
        return MuralError(
            f"Training stopped at step {self.at.step}: {what} is not finite. The checkpoints in {self.run} are from "
            "before that. Start a run from them with --init-from and a lower --learning-rate, or with --precision fp32."
        )

    def _time_left(self) -> str:
        left = self.budget.seconds_left(self.at)
        return "" if left is None else f", {duration(left)} left"

    def _validate(self, stage: Stage) -> None:
        if not self.journal or self._validated.step == self.at.step:
            return
        started, at = time.monotonic(), self.at
        scores = self.validation(
            self.learner.result, self.learner.dtype, self.run / "previews" / f"step-{at.step:07d}.png"
        )
        self.journal.write(at.step, stage.name, at.seconds, scores)
        log.info("Step %d (%s): validation PSNR %.2f dB%s.", at.step, stage.name, scores["val_psnr"], self._time_left())
        if at.best_psnr is None or scores["val_psnr"] > at.best_psnr:
            at.best_psnr = scores["val_psnr"]
            self._save("best.safetensors", {"model": self.learner.result.state_dict()})
        self._save_last()
        self._validated = dataclasses.replace(at)
        self._validating_s += time.monotonic() - started

    def _validation_is_due(self) -> bool:
        if self._validating_s > VALIDATION_TIME_SHARE * self.at.seconds:
            return False
        advanced = self.budget.progress(self.at) - self.budget.progress(self._validated)
        return advanced >= 1 / VALIDATIONS or self.at.seconds - self._validated.seconds > VALIDATE_EVERY_S

    def _look(self, stage: Stage, recent: list[Terms], stop: bool) -> bool:
        """Bring the losses to the host, agree on the time, and tell whether any rank was asked to stop."""
        means = torch.stack([torch.stack(list(terms.values())) for terms in recent]).mean(dim=0)
        clock = means.new_tensor([time.monotonic() - self._clock_zero - self.at.seconds, stop])
        *values, passed_s, stops = self.learner.ranks.mean(torch.cat([means, clock]))
        losses = dict(zip(recent[0], values, strict=True))
        if broken := [name for name, value in losses.items() if not math.isfinite(value)]:
            raise self._diverged(f"the loss {broken[0]}")
        at, speeds = self.at, self.budget.step_seconds
        at.seconds += passed_s
        speeds[at.stage] = 0.9 * speeds.get(at.stage, passed_s / len(recent)) + 0.1 * passed_s / len(recent)
        self._unlogged.append(losses)
        if at.seconds - self._logged_s > LOG_EVERY_S or stops or self.budget.stage_is_over(at):
            if self.journal:
                logged = {name: sum(row[name] for row in self._unlogged) / len(self._unlogged) for name in losses}
                self.journal.write(at.step, stage.name, at.seconds, logged)
            self._unlogged, self._logged_s = [], at.seconds
        return stops > 0

    def _run_stage(self, stage: Stage, bar: "tqdm[Any]", stop: threading.Event) -> None:
        at, ranks, settings = self.at, self.learner.ranks, self.learner.recipe.settings
        size, recent = self.budget.batch_sizes[at.stage], list[Terms]()
        batches = self.stream.batches(at.samples, size, ranks.rank, ranks.size, ranks.device, settings.jobs)
        self.learner.enter(stage)
        if stage.trades_psnr and not at.steps_in_stage:
            at.best_psnr = None
        while not self.budget.stage_is_over(at):
            recent.append(self.learner.update(stage, next(batches), at.step, self.budget.progress(at)))
            at.step, at.steps_in_stage, at.samples = at.step + 1, at.steps_in_stage + 1, at.samples + size
            if (
                ranks.device.type == "cuda"
                and len(recent) < GPU_STEPS_BETWEEN_LOOKS
                and not self.budget.stage_is_over(at)
            ):
                continue
            if self._look(stage, recent, stop.is_set()):
                self._save_last()
                raise KeyboardInterrupt
            recent = []
            bar.set_description_str(f"{stage.name}, step {at.step:,}{self._time_left()}", refresh=False)
            bar.update(self.budget.progress(at) - bar.n)
            if self._validation_is_due():
                self._validate(stage)
            if at.seconds - self._saved_s >= 60 * settings.save_minutes:
                self._save_last()
        self._validate(stage)

    def finish(self) -> None:
        """Train from `at` to the end of the budget."""
        stages = self.learner.recipe.stages()
        look = "{percentage:3.0f}%|{bar}| {desc}"
        with (
            stop_requests() as stop,
            tqdm(total=1, bar_format=look, leave=False, disable=None if self.journal else True) as bar,
        ):
            while self.at.stage < len(stages):
                self._run_stage(stages[self.at.stage], bar, stop)
                self.at.stage, self.at.steps_in_stage = self.at.stage + 1, 0
        self._save_last()
