"""Fitting a model to one wall: it practises on holes that are cut into the intact paint around the real ones."""

import copy
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.base.errors import MuralError
from muraldata.base.seeds import rng_for
from muraldata.imaging.layers import as_coverage, resized, resized_strokes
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
ZOOMS = (1.0, 0.8, 1.25)  # with one alone, a model learns a small picture by heart
AROUND_HOLES_PX = 160  # crops come from this near to the windows, which leaves room for the largest
PRACTICE_MASKS, PRACTICE_MASK_PX = 16, 256
PRACTICE_HOLE_SHARES = (0.15, 0.4)
RELATIVE_LEARNING_RATE = 0.017  # as a share of the usual size of the trained weights
WARMUP_STEPS = 5
# The chance that a practice hole shows its lines, if the real holes have a drawing and if they have none.
DRAWN_IF_DRAWN, DRAWN_IF_NOT = 0.9, 0.1
BROAD_CELL_PX, BROAD_CELLS = 8, 3  # the mean over this many cells is a broad colour, and the rest is detail


@dataclass(frozen=True)
class Adaptation:
    seconds: float
    steps: int


class Adapted(Inpainter):
    """The original model's fill, with the detail that a fitted copy has learnt: this wall's ink, edges and ornament.

    The copy's broad colours are left out. It takes them from the intact parts, which tell little of what is lost.
    """

    def __init__(self, original: Inpainter, fitted: Inpainter) -> None:
        super().__init__()
        self.original = original
        self.fitted = fitted
        self.guide = original.guide
        self.copies_texture = original.copies_texture

    def detail_layers(self) -> torch.nn.Module:
        return self.fitted.detail_layers()

    def _learnt_detail(self, original_smooth: Tensor, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        change = mask * (self.fitted.predict_smooth(image, mask, guide) - original_smooth)  # (N, 3, H, W)
        cells = F.pad(F.avg_pool2d(change, BROAD_CELL_PX, ceil_mode=True), (BROAD_CELLS // 2,) * 4)
        broad = F.interpolate(F.avg_pool2d(cells, BROAD_CELLS, stride=1), change.shape[2:], mode="bilinear")
        return change - broad

    def predict(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        smooth = self.original.predict_smooth(image, mask, guide)
        return self.original.predict(image, mask, guide) + self._learnt_detail(smooth, image, mask, guide)

    def predict_smooth(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        smooth = self.original.predict_smooth(image, mask, guide)
        return smooth + self._learnt_detail(smooth, image, mask, guide)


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

    def _box_in(self, area: Box, side: int) -> Box:
        top, left = (int(self.rng.integers(span.start, span.stop - side + 1)) for span in area)
        return slice(top, top + side), slice(left, left + side)

    def _crop(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The picture, its real holes and its lines, at a random zoom."""
        level = self.level
        source_side = min(round(self.side / self.rng.choice(ZOOMS)), *level.shape)
        boxes = [self._box_in(self.areas[index], source_side) for index in self.rng.choice(len(self.areas), CROP_TRIES)]
        box = min(boxes, key=lambda box: np.count_nonzero(level.holes(box)))
        picture = level.picture(box)
        holes = with_stained_rims(picture, level.holes(box))
        shape = (self.side, self.side)
        touched_by_holes = resized(as_coverage(holes), *shape) > 0
        return resized(picture, *shape), touched_by_holes, resized_strokes(level.lines(box), *shape)

    def sample(self) -> list[np.ndarray]:
        """The picture, what is hidden of it, the lines shown, and the pixels whose truth is known but hidden."""
        rng = self.rng
        picture, real, lines = self._crop()
        box = self._box_in(np.s_[0:PRACTICE_MASK_PX, 0:PRACTICE_MASK_PX], self.side)
        hidden = real | self.masks[rng.integers(PRACTICE_MASKS)][box]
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
    """Train a copy of `model` for `seconds` on the level's intact parts and their lines."""
    device = next(model.parameters()).device
    practice = _Practice(level, has_drawing)
    fitted = copy.deepcopy(model).requires_grad_(False)  # it stays in eval mode, so BatchNorm keeps its statistics
    trained = fitted.detail_layers().requires_grad_(True)
    weights = torch.cat([parameter.detach().flatten() for parameter in trained.parameters()])
    learning_rate = RELATIVE_LEARNING_RATE * weights.abs().mean().item()
    optimizers = muon_and_adam(trained, learning_rate)
    started = time.monotonic()
    steps = 0
    progress = 0.0
    while progress < 1:
        picture, hidden, lines, scored = practice.batch(device)
        with torch.enable_grad():
            error = fitted.predict_smooth(picture, hidden, lines) - picture
            rms_in_holes(error, scored).mean().backward()
        steps += 1
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate * min(steps / WARMUP_STEPS, 1) * (1 - progress)
            optimizer.step()
            optimizer.zero_grad()
        progress = (time.monotonic() - started) / seconds
    if not all(parameter.isfinite().all() for parameter in trained.parameters()):
        raise MuralError("The model diverged while it was fitted to this wall. Restore without --adapt.")
    return Adapted(model, fitted.requires_grad_(False)), Adaptation(seconds, steps)
