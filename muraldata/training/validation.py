"""Metrics and a preview sheet on fixed pairs, during training."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.metrics import missed_share, psnr
from muraldata.imaging.files import write_image
from muraldata.imaging.sheets import sheet, with_holes
from muraldata.lines.canny import sketch_of
from muraldata.models.inpainter import Inpainter

PREVIEW_ROWS = 6
GPU_BATCH_SIZE = 16
GPU_BATCH_PIXELS = GPU_BATCH_SIZE * 512**2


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


class Validation:
    def __init__(self, pairs: Pairs, limit: int) -> None:
        self.pairs = pairs
        self.indices = _spread_indices(pairs, limit)

    def _batches(self, batch_size: int) -> Iterator[list[Pair]]:
        """Whole pictures differ in size, and large ones go in smaller batches."""
        for (height, width), pairs in itertools.groupby(map(self.pairs.pair, self.indices), lambda one: one.mask.shape):
            fitting = max(1, min(batch_size, GPU_BATCH_PIXELS // (height * width)))
            while batch := list(itertools.islice(pairs, fitting)):
                yield batch

    def _results(self, model: Inpainter, dtype: torch.dtype) -> Iterator[tuple[Pair, np.ndarray]]:
        batch_size = GPU_BATCH_SIZE if next(model.parameters()).is_cuda else 1
        for pairs in self._batches(batch_size):
            images = [pair.image for pair in pairs]
            masks = [pair.unknown for pair in pairs]
            guides = [getattr(pair, model.guide) for pair in pairs]
            yield from zip(pairs, model.inpaint(images, masks, guides, dtype), strict=True)

    def __call__(self, model: Inpainter, dtype: torch.dtype, preview: Path) -> dict[str, float]:
        """The metrics. Some of the results are drawn in the file `preview`."""
        canny = self.pairs.manifest.line_settings.canny
        preview_every = max(1, (len(self.indices) + 1) // (PREVIEW_ROWS - 1))
        psnrs = []
        missed_edges = []
        rows = []
        with eval_mode(model):
            for number, (pair, result) in enumerate(self._results(model, dtype)):
                psnrs.append(psnr(result, pair.image, pair.valid))
                missed_edges.append(missed_share(sketch_of(result, canny), pair.sketch & pair.mask))
                if number % preview_every == 0:
                    rows.append([with_holes(pair.image, pair.unknown), ~getattr(pair, model.guide), result, pair.image])
        write_image(preview, sheet(rows, ["damaged", model.guide, "restored", "original"]))
        return {"val_psnr": float(np.mean(psnrs)), "val_missed_edges": float(np.mean(missed_edges))}
