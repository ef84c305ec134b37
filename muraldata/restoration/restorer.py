"""`Restorer`: the one path from a damaged picture to a restored one, on arrays."""

import dataclasses

import numpy as np

from muraldata.base.devices import pick_device, torch_threads
from muraldata.base.files import PathLike
from muraldata.models.checkpoints import Checkpoint
from muraldata.restoration.filling import fill_holes
from muraldata.restoration.guidance import guide_for


class Restorer:
    def __init__(
        self,
        checkpoint: PathLike | None = None,
        device: str | None = None,
        *,
        line_weights: PathLike | None = None,
        jobs: int | None = None,
    ) -> None:
        self.checkpoint = Checkpoint.open(checkpoint)
        self.device = pick_device(device)
        self.model = self.checkpoint.model(self.device)
        self.jobs = jobs
        weights = str(line_weights or self.checkpoint.lines.weights)
        self.line_settings = dataclasses.replace(self.checkpoint.lines, weights=weights)

    def guide(
        self, image: np.ndarray, mask: np.ndarray, lines: np.ndarray | None = None, *, lines_mode: str = "add"
    ) -> np.ndarray:
        drawn = np.zeros(mask.shape, bool) if lines is None or lines_mode == "none" else lines != 0
        if lines_mode != "add":
            return drawn
        kind = self.model.guide
        return drawn | guide_for(image, mask != 0, None, kind, self.line_settings, str(self.device), self.jobs)[0]

    def __call__(
        self, image: np.ndarray, mask: np.ndarray, lines: np.ndarray | None = None, *, lines_mode: str = "add"
    ) -> np.ndarray:
        restored = image.copy()
        with torch_threads(self.jobs):
            fill_holes(
                self.model, restored, mask != 0, self.guide(image, mask, lines, lines_mode=lines_mode), self.jobs
            )
        return restored
