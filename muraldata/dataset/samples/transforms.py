"""A user's own albumentations pipeline. The only module that imports albumentations."""

import os
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.errors import MuralError, is_out_of_memory
from muraldata.dataset.samples.views import Layers
from muraldata.imaging.layers import as_coverage, strokes_from

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or the import asks PyPI for a newer version

import albumentations


class UserTransforms:
    """Takes and returns an (S, S, 3) uint8 picture, and its (S, S) bool lines and damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        data_format = "json" if path.suffix.lower() == ".json" else "yaml"
        try:
            self.pipeline = albumentations.load(path, data_format=data_format)
            if not isinstance(self.pipeline, albumentations.Compose):
                self.pipeline = albumentations.Compose([self.pipeline])
            self.pipeline.add_targets({"damage": "mask"})
            self.pipeline.set_mask_interpolation(cv2.INTER_LINEAR)  # the nearest pixel would break thin lines
        except Exception as error:  # whatever the parser or a transform's constructor raises
            raise MuralError(f"{path} is not a pipeline saved by albumentations.save: {error!r}") from None

    def __call__(
        self, rng: np.random.Generator, image: np.ndarray, lines: np.ndarray, damage: np.ndarray | None
    ) -> Layers:
        targets = {"image": image, "mask": as_coverage(lines)}
        if damage is not None:
            targets["damage"] = as_coverage(damage)
        self.pipeline.set_random_seed(int(rng.integers(2**31)))
        try:
            result = self.pipeline(**targets)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise MuralError(f"The pipeline in {self.path} failed on a {len(image)} px sample: {error!r}") from None
        changed = result["image"]
        if changed.shape != image.shape or changed.dtype != np.uint8:
            raise MuralError(
                f"The pipeline in {self.path} must keep samples {image.shape} uint8, but gives {tuple(changed.shape)} "
                f"{changed.dtype}. Leave out Normalize and ToTensor, and match any resizing to --size."
            )
        lines = strokes_from(np.ascontiguousarray(result["mask"]), shrunk_by=1)
        if damage is not None:
            damage = np.ascontiguousarray(result["damage"]) > 0
        return np.ascontiguousarray(changed), lines, damage
