"""What the person waiting can look at: log.csv, TensorBoard, validation scores and preview sheets."""

import csv
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import torch

from muraldata.base.files import write_text
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.metrics import missed_share, psnr
from muraldata.imaging.files import write_image
from muraldata.imaging.sheets import sheet, with_holes
from muraldata.lines.canny import sketch_of
from muraldata.models.inpainter import Inpainter

COLUMNS = ("step", "stage", "seconds", "name", "value")
PREVIEW_ROWS = 6


class Journal:
    def __init__(self, run: Path, step: int) -> None:
        """Forgets what a killed run logged after its checkpoint at `step`."""
        self.path = run / "log.csv"
        rows = self.path.read_text().splitlines(keepends=True)[1:] if self.path.exists() else []
        kept = [row for row in rows if row.endswith("\n") and int(row.split(",")[0]) <= step]
        write_text(self.path, ",".join(COLUMNS) + "\n" + "".join(kept))
        self.board: Any = None
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(run / "tensorboard", purge_step=step + 1)

    def write(self, step: int, stage: str, seconds: float, values: dict[str, float]) -> None:
        with self.path.open("a", newline="") as file:
            rows = ((step, stage, f"{seconds:.1f}", name, f"{value:.6g}") for name, value in values.items())
            csv.writer(file, lineterminator="\n").writerows(rows)
        if self.board:
            for name, value in values.items():
                self.board.add_scalar(name, value, step)

    def close(self) -> None:
        if self.board:
            self.board.close()


class Validation:
    """Fixed pairs, spread evenly over the crops and the buckets."""

    def __init__(self, pairs: Pairs, limit: int) -> None:
        buckets, number = len(pairs.buckets), min(limit, len(pairs))
        indices = [k * len(pairs) // number // buckets * buckets + k % buckets for k in range(number)]
        self.pairs, self.indices = pairs, sorted(set(indices))

    def __call__(self, model: Inpainter, dtype: torch.dtype, preview: Path) -> dict[str, float]:
        scores, rows, canny = [], list[list[np.ndarray]](), self.pairs.manifest.line_settings.canny
        shown = self.indices[:: max(1, (len(self.indices) + 1) // (PREVIEW_ROWS - 1))]
        step = 16 if next(model.parameters()).is_cuda else 1
        for start in range(0, len(self.indices), step):
            indices = self.indices[start : start + step]
            pairs: list[Pair] = [self.pairs.pair(index) for index in indices]
            guides = [getattr(pair, model.guide) for pair in pairs]
            results = model.inpaint([pair.image for pair in pairs], [pair.mask for pair in pairs], guides, dtype)
            for index, pair, guide, result in zip(indices, pairs, guides, results, strict=True):
                scores.append(
                    (psnr(result, pair.image), missed_share(sketch_of(result, canny), pair.sketch & pair.mask))
                )
                if index in shown:
                    rows.append([with_holes(pair.image, pair.mask), ~guide, result, pair.image])
        write_image(preview, sheet(rows, ["damaged", model.guide, "restored", "original"]))
        return dict(zip(("val_psnr", "val_missed_edges"), np.mean(scores, axis=0).tolist(), strict=True))
