"""Fitting a model to one wall: it practises on holes that are cut into the intact paint around the real ones."""

import copy
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from muraldata.base.errors import MuralError
from muraldata.base.seeds import rng_for
from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, grown
from muraldata.masks.generate import KINDS
from muraldata.models.hole_errors import rms_in_holes
from muraldata.models.inpainter import Inpainter, as_batch
from muraldata.models.muon import muon_and_adam
from muraldata.restoration.levels import Level
from muraldata.restoration.rims import RIM_PX, with_stained_rims
from muraldata.restoration.windows import TILE_PX, Grid, plan_windows

CROP_PX = 128
BATCH_SIZE = 4
CROP_TRIES = 4  # of which the most intact is taken
AROUND_HOLES_PX = 96  # crops come from this near to the windows
PRACTICE_MASKS, PRACTICE_MASK_PX = 16, 256
PRACTICE_HOLE_SHARES = (0.15, 0.4)
LEARNING_RATE = 2.5e-4
WARMUP_STEPS = 5
# The chance that a practice hole shows its lines, if the real holes have a drawing and if they have none.
DRAWN_IF_DRAWN, DRAWN_IF_NOT = 0.9, 0.1


@dataclass(frozen=True)
class Adaptation:
    seconds: float
    steps: int


class _Practice:
    """Endless crops of the intact paint, each with a made-up hole."""

    def __init__(self, level: Level, has_drawing: bool) -> None:
        self.level = level
        self.rng = rng_for("adapt")
        self.drawn_chance = DRAWN_IF_DRAWN if has_drawing else DRAWN_IF_NOT
        self.side = min(CROP_PX, *level.shape)
        windows = plan_windows(level, Grid(level.shape, TILE_PX), [level.whole])
        self.areas = [grown(window.context, AROUND_HOLES_PX, level.shape) for window in windows] or [level.whole]
        kinds = list(KINDS.values())
        self.masks = [
            kinds[number % len(kinds)](self.rng, PRACTICE_MASK_PX, self.rng.uniform(*PRACTICE_HOLE_SHARES))
            for number in range(PRACTICE_MASKS)
        ]

    def _box_in(self, area: Box) -> Box:
        top, left = (int(self.rng.integers(span.start, span.stop - self.side + 1)) for span in area)
        return slice(top, top + self.side), slice(left, left + self.side)

    def sample(self) -> list[np.ndarray]:
        """The picture, what is hidden of it, the lines shown, and the pixels whose truth is known but hidden."""
        rng = self.rng
        boxes = [self._box_in(self.areas[rng.integers(len(self.areas))]) for _ in range(CROP_TRIES)]
        box = min(boxes, key=lambda box: np.count_nonzero(self.level.holes(box)))
        picture = self.level.picture(box)
        real = with_stained_rims(picture, self.level.holes(box))
        made_up = self.masks[rng.integers(PRACTICE_MASKS)][self._box_in(np.s_[0:PRACTICE_MASK_PX, 0:PRACTICE_MASK_PX])]
        hidden = real | made_up
        lines = self.level.lines(box)
        if rng.random() >= self.drawn_chance:
            lines = lines & ~dilate(hidden, RIM_PX)
        layers = [picture, hidden, lines, hidden & ~real]
        turns = int(rng.integers(4))
        mirrored = rng.random() < 0.5
        return [np.rot90(layer[::-1] if mirrored else layer, turns) for layer in layers]

    def batch(self, device: torch.device) -> list[Tensor]:
        samples = [self.sample() for _ in range(BATCH_SIZE)]
        return [as_batch(layers, device) for layers in zip(*samples, strict=True)]


def adapt(model: Inpainter, level: Level, has_drawing: bool, seconds: float) -> tuple[Inpainter, Adaptation]:
    """A copy of `model`, trained for `seconds` on the level's intact parts and their lines."""
    device = next(model.parameters()).device
    practice = _Practice(level, has_drawing)
    model = copy.deepcopy(model).requires_grad_(True)  # it stays in eval mode, so BatchNorm keeps its statistics
    optimizers = muon_and_adam(model, LEARNING_RATE)
    started = time.monotonic()
    steps = 0
    progress = 0.0
    while progress < 1:
        picture, hidden, lines, scored = practice.batch(device)
        with torch.enable_grad():
            error = model.predict_smooth(picture, hidden, lines) - picture
            rms_in_holes(error, scored).mean().backward()
        steps += 1
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(steps / WARMUP_STEPS, 1) * (1 - progress)
            optimizer.step()
            optimizer.zero_grad()
        progress = (time.monotonic() - started) / seconds
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise MuralError("The model diverged while it was fitted to this wall. Restore without --adapt.")
    return model.requires_grad_(False), Adaptation(seconds, steps)
