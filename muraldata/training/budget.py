"""Dividing a run's budget of steps, minutes or epochs among its stages, and telling the time left."""

import itertools
from dataclasses import dataclass, field


@dataclass
class Position:
    """How far a run has come. Its checkpoint stores this."""

    stage: int = 0
    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    steps_in_stage: int = 0
    best_psnr: float | None = None


@dataclass
class Budget:
    unit: str  # "steps", "minutes" or "epochs"
    amount: float
    shares: list[float]
    batch_sizes: list[int]
    epoch_samples: int
    step_seconds: dict[int, float] = field(default_factory=dict)  # by stage, once measured

    def progress(self, at: Position) -> float:
        spent = {"steps": at.step, "minutes": at.seconds / 60, "epochs": at.samples / self.epoch_samples}[self.unit]
        return min(1, spent / self.amount)

    def _ends(self) -> list[float]:
        return [share / sum(self.shares) for share in itertools.accumulate(self.shares)]

    def stage_is_over(self, at: Position) -> bool:
        if self.unit == "minutes" and not at.steps_in_stage:
            return False  # however slow the machine, every network gets an update
        return self.progress(at) >= self._ends()[at.stage] - 1e-9

    def seconds_left(self, at: Position) -> float | None:
        if self.unit == "minutes":
            return max(0, 60 * self.amount - at.seconds)
        if at.stage not in self.step_seconds:
            return None
        left, start = 0.0, self.progress(at)
        for stage, end in list(enumerate(self._ends()))[at.stage :]:
            size = self.batch_sizes[stage]
            steps = max(0, end - start) * self.amount * (self.epoch_samples / size if self.unit == "epochs" else 1)
            left += steps * self.step_seconds.get(
                stage, self.step_seconds[at.stage] * size / self.batch_sizes[at.stage]
            )
            start = max(start, end)
        return left
