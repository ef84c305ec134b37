"""Metrics and a preview sheet on fixed pairs, during training."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

from muraldata.base.errors import is_out_of_memory
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.metrics import missed_share, psnr
from muraldata.imaging.files import write_image
from muraldata.imaging.sheets import sheet, with_holes
from muraldata.lines.canny import sketch_of
from muraldata.models.inpainter import Inpainter

PREVIEW_ROWS = 6
VAL_BATCH_SIZES = {"cpu": 1, "cuda": 16}
SAMPLE_PIXELS = 512**2  # a larger picture counts as several samples


@contextmanager
def eval_mode(model: nn.Module) -> Iterator[None]:
    """Afterwards each layer has its own mode back, so that a frozen BatchNorm stays frozen."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def _spread_indices(pairs: Pairs, limit: int) -> list[int]:
    """Up to `limit` pairs, spread evenly over the crops and the buckets."""
    buckets = pairs.masks_per_picture
    count = min(limit, len(pairs))
    if count == len(pairs):
        return list(range(count))
    indices = set()
    for number in range(count):
        crop = number * len(pairs) // count // buckets
        indices.add(crop * buckets + number % buckets)
    return sorted(indices)


def _inpaint(model: Inpainter, pairs: list[Pair], dtype: torch.dtype) -> list[np.ndarray]:
    """In one pass, or in halves if memory runs out."""
    images = [pair.image for pair in pairs]
    masks = [pair.unknown for pair in pairs]
    guides = [getattr(pair, model.guide) for pair in pairs]
    try:
        return list(model.inpaint(images, masks, guides, dtype))
    except Exception as error:
        if not is_out_of_memory(error) or len(pairs) == 1:
            raise
    half = len(pairs) // 2
    return _inpaint(model, pairs[:half], dtype) + _inpaint(model, pairs[half:], dtype)


class Validation:
    def __init__(self, pairs: Pairs, limit: int, batch_size: int = 1) -> None:
        self.batch_size = batch_size
        self.pairs = pairs
        self.indices = _spread_indices(pairs, limit)

    def _batches(self, batch_size: int) -> Iterator[list[Pair]]:
        """Whole pictures differ in size, and large ones go in smaller batches."""
        for (height, width), pairs in itertools.groupby(map(self.pairs.pair, self.indices), lambda one: one.mask.shape):
            fitting = max(1, min(batch_size, batch_size * SAMPLE_PIXELS // (height * width)))
            while batch := list(itertools.islice(pairs, fitting)):
                yield batch

    def _results(self, model: Inpainter, dtype: torch.dtype, parts: int) -> Iterator[tuple[Pair, np.ndarray]]:
        for pairs in self._batches(self.batch_size // parts):
            yield from zip(pairs, _inpaint(model, pairs, dtype), strict=True)

    def __call__(self, model: Inpainter, dtype: torch.dtype, preview: Path, parts: int = 1) -> dict[str, float]:
        """The metrics. Some of the results are drawn in the file `preview`. Batches are split as in training."""
        canny = self.pairs.manifest.line_settings.canny
        preview_every = max(1, (len(self.indices) + 1) // (PREVIEW_ROWS - 1))
        psnrs = []
        missed_edges = []
        rows = []
        with eval_mode(model):
            for number, (pair, result) in enumerate(self._results(model, dtype, parts)):
                psnrs.append(psnr(result, pair.image, pair.valid))
                missed_edges.append(missed_share(sketch_of(result, canny), pair.sketch & pair.mask))
                if number % preview_every == 0:
                    rows.append([with_holes(pair.image, pair.unknown), ~getattr(pair, model.guide), result, pair.image])
        write_image(preview, sheet(rows, ["damaged", model.guide, "restored", "original"]))
        return {"val_psnr": float(np.mean(psnrs)), "val_missed_edges": float(np.mean(missed_edges))}
