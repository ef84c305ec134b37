"""`Restorer`: the one path from a damaged picture to a restored one, on arrays."""

import copy
import dataclasses
import math
import os
import threading
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from muraldata.base.devices import pick_device
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike
from muraldata.base.parallel import core_count
from muraldata.base.settings import reject_unknown
from muraldata.imaging.checks import checked_layer, checked_picture, checked_region
from muraldata.imaging.tiles import Box, overlap, relative
from muraldata.lines.extract import load_network
from muraldata.models.checkpoints import BUNDLED, Checkpoint
from muraldata.restoration.adapting import Adaptation, adapt
from muraldata.restoration.filling import Filler
from muraldata.restoration.guidance import guessed_lines, intact_lines
from muraldata.restoration.levels import Level
from muraldata.restoration.scale import choose_reduction
from muraldata.restoration.settings import MIN_SCALE
from muraldata.restoration.threads import Workers, limited_to
from muraldata.restoration.windows import TILE_PX

LinesMode = Literal["add", "replace", "none"]


class _WindowCount:
    """Adds up the reports of all levels and threads for the caller's `progress`."""

    def __init__(self, progress: Callable[[int, int], None] | None) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._planned = 0
        self._done = 0

    def add(self, planned: int, done: int) -> None:
        with self._lock:
            self._planned += planned
            self._done += done
            if self._progress:
                self._progress(self._done, self._planned)


class Restorer:
    """Fills the holes of pictures of any size. `restore`, `evaluate`, the editor and the demo all go through it.

    It changes no input, prints nothing and leaves PyTorch's global state alone. Several threads may share one.

    Args:
        checkpoint: A file or run folder from `train`. Default: the bundled model.
        device: cpu, cuda or cuda:N. Default: CUDA if present.
        line_weights: The line network, if not the one that the model was trained with.
        jobs: CPU cores to use. Default: all.
    """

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
        self.line_settings = self.checkpoint.lines
        if line_weights:
            self.line_settings = dataclasses.replace(self.line_settings, weights=os.fspath(line_weights))
        self.workers = Workers.for_device(self.device, core_count(jobs))
        self.adaptation: Adaptation | None = None  # set by `adapted`

    def working_scale(self, image: np.ndarray, scale: float | None = None) -> float:
        """The fraction of the picture's size at which the model works: 1, 1/2, 1/3 and so on.

        Args:
            image: H x W x 3 uint8 RGB.
            scale: The user's wish, which is rounded to such a fraction. With None, the bundled model follows the
                width of the picture's strokes, and any other keeps the scale that it was trained at, which is 1.
        """
        if scale is not None:
            if not MIN_SCALE <= scale <= 1:
                raise SettingError(f"scale must be from {MIN_SCALE} to 1, not {scale}.")
            return 1 / round(1 / scale)
        if self.checkpoint.path != BUNDLED:
            return 1.0
        return 1 / choose_reduction(checked_picture("image", image, 3))

    def _working_level(
        self, image: np.ndarray, mask: np.ndarray, guide: np.ndarray | None, scale: float | None
    ) -> Level:
        image = checked_picture("image", image, 3)
        mask = checked_layer("mask", mask, image)
        guide = None if guide is None else checked_layer("guide", guide, image)
        return Level(image, mask, guide, factor=round(1 / self.working_scale(image, scale)))

    def guide(
        self,
        image: np.ndarray,
        mask: np.ndarray,
        lines: np.ndarray | None = None,
        *,
        lines_mode: LinesMode = "add",
        scale: float | None = None,
    ) -> np.ndarray:
        """The lines that a call with these arguments shows the model, as H x W bool.

        Pass them back as `lines` with `lines_mode="replace"`, and they are not extracted again.
        """
        reject_unknown([lines_mode], get_args(LinesMode), "lines_mode")
        image = checked_picture("image", image, 3)
        mask = checked_layer("mask", mask, image)
        if lines is None and lines_mode == "replace":
            raise SettingError("lines_mode 'replace' needs lines. To use no lines at all, choose 'none'.")
        if lines_mode == "none":
            return np.zeros(mask.shape, bool)

        guide = np.zeros(mask.shape, bool) if lines is None else checked_layer("lines", lines, image) != 0
        sketched = self.model.guide == "sketch"
        if lines_mode == "add":
            level = self._working_level(image, mask, None, scale)
            network = None if sketched else load_network(self.line_settings, str(self.device))
            guide |= intact_lines(level, self.line_settings, network, self.workers)
        if sketched:  # Canny's edges are one pixel wide, and a painter's strokes are not
            from skimage.morphology import skeletonize

            guide = skeletonize(guide)
        return guide

    def draft_lines(
        self, image: np.ndarray, mask: np.ndarray, guide: np.ndarray | None = None, *, scale: float | None = None
    ) -> np.ndarray:
        """The model's guess at the lines in the holes and on their rims, as H x W bool, for a painter to correct.

        `guide` is the result of the method of that name, if you have it already.
        """
        guide = self.guide(image, mask, scale=scale) if guide is None else guide
        level = self._working_level(image, mask, guide, scale)
        network = load_network(self.line_settings, str(self.device))
        return guessed_lines(level, self.model, self.line_settings, network, self.workers)

    def adapted(
        self,
        image: np.ndarray,
        mask: np.ndarray,
        seconds: float,
        guide: np.ndarray | None = None,
        *,
        scale: float | None = None,
    ) -> "Restorer":
        """A new Restorer whose model has been trained for `seconds` on the intact parts of this picture.

        `guide` is the result of the method of that name. Give it if there is a painter's drawing.
        """
        if not 0 < seconds < math.inf:
            raise SettingError(f"seconds must be above 0, not {seconds}.")
        guide = self.guide(image, mask, scale=scale) if guide is None else guide
        level = self._working_level(image, mask, guide, scale)
        has_drawing = bool(np.logical_and(guide, mask).any())
        adapted = copy.copy(self)
        with limited_to(self.workers.cores):
            adapted.model, adapted.adaptation = adapt(self.model, level, has_drawing, seconds)
        return adapted

    def __call__(
        self,
        image: np.ndarray,
        mask: np.ndarray,
        lines: np.ndarray | None = None,
        hints: np.ndarray | None = None,
        *,
        lines_mode: LinesMode = "add",
        scale: float | None = None,
        region: Box | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> np.ndarray:
        """Restore a picture.

        Args:
            image: H x W x 3 uint8 RGB.
            mask: H x W, bool or integers, not 0 in the holes.
            lines: H x W, bool or integers, not 0 on a painter's strokes.
            hints: H x W x 4 uint8 RGBA. A dab decides the colour of the outlined part of a hole that it lies in.
            lines_mode: Whether `lines` are added to those extracted from the intact parts, or replace them, or
                whether the model is shown none at all.
            scale: See `working_scale`.
            region: Restore only these rows and columns, such as `numpy.s_[100:300, 50:200]`.
            progress: Called with the number of windows done, and the number planned so far.

        Returns:
            A new H x W x 3 uint8 picture, changed in the holes alone. With `region`, exactly that part of it.
        """
        image = checked_picture("image", image, 3)
        mask = checked_layer("mask", mask, image)
        if hints is not None:
            hints = checked_picture("hints", hints, 4)
            checked_layer("The alpha of hints", hints[..., 3], image)
        region = checked_region(region or np.s_[:, :], image)
        if mask[region].all() and mask.all():
            raise MuralError("The mask marks the whole picture as damage, which leaves nothing to restore from.")
        scale = self.working_scale(image, scale)
        if lines is not None and lines_mode == "replace" and self.model.guide == "lines":
            guide = checked_layer("lines", lines, image)  # as it is: redoing a region must not copy a whole scan
        else:
            guide = self.guide(image, mask, lines, lines_mode=lines_mode, scale=scale)

        tile_px = max(TILE_PX, self.checkpoint.training.get("size", 0))
        reduction = round(1 / scale)
        filler = Filler(self.model, tile_px, self.workers, reduction, _WindowCount(progress).add)
        mosaic = filler.fill(Level(image, mask, guide, hints), [region])
        restored = image[region].copy()
        for piece in mosaic.pieces:
            if box := overlap(piece.window.core, region):
                restored[relative(box, region)] = mosaic.read(box)
        return restored
