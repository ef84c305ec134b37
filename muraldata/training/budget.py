"""Dividing a run's budget of steps, minutes or epochs among its stages, and telling the time left."""

from dataclasses import dataclass, field

ROUNDING = 1e-9
STEP_TIME_SMOOTHING = 0.9


@dataclass
class Position:
    """How far a run has come. Its checkpoint stores this."""

    stage: int = 0
    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    steps_in_stage: int = 0
    best_psnr: float | None = None  # in the last stage

    def count_step(self, batch_size: int) -> None:
        self.step += 1
        self.steps_in_stage += 1
        self.samples += batch_size

    def next_stage(self) -> None:
        self.stage += 1
        self.steps_in_stage = 0


@dataclass
class Budget:
    unit: str  # "steps", "minutes" or "epochs"
    amount: float
    shares: list[float]  # by stage
    batch_sizes: list[int]  # by stage
    epoch_samples: int
    step_seconds: dict[int, float] = field(default_factory=dict)  # by stage, once measured

    def progress(self, position: Position) -> float:
        """The share of the whole budget that is spent."""
        spent = {
            "steps": position.step,
            "minutes": position.seconds / 60,
            "epochs": position.samples / self.epoch_samples,
        }
        return min(1, spent[self.unit] / self.amount)

    def _end_of(self, stage: int) -> float:
        return sum(self.shares[: stage + 1]) / sum(self.shares)

    def stage_is_over(self, position: Position) -> bool:
        if position.steps_in_stage == 0:
            return False  # however small the budget, every network gets an update
        later_stages = len(self.shares) - 1 - position.stage
        if self.unit == "steps" and position.step + later_stages >= self.amount:
            return True
        return self.progress(position) >= self._end_of(position.stage) - ROUNDING

    def record_step_time(self, stage: int, seconds: float) -> None:
        before = self.step_seconds.get(stage, seconds)
        self.step_seconds[stage] = STEP_TIME_SMOOTHING * before + (1 - STEP_TIME_SMOOTHING) * seconds

    def seconds_left(self, position: Position) -> float | None:
        """None until a step has been timed."""
        if self.unit == "minutes":
            return max(0, 60 * self.amount - position.seconds)
        if position.stage not in self.step_seconds:
            return None
        sample_seconds = self.step_seconds[position.stage] / self.batch_sizes[position.stage]
        progress = self.progress(position)
        seconds = 0.0
        for stage in range(position.stage, len(self.shares)):
            end = max(progress, self._end_of(stage))
            steps = (end - progress) * self.amount
            if self.unit == "epochs":
                steps *= self.epoch_samples / self.batch_sizes[stage]
            seconds += steps * self.step_seconds.get(stage, sample_seconds * self.batch_sizes[stage])
            progress = end
        return seconds
