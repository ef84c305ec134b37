"""The things that `evaluate` compares: checkpoints, OpenCV's Telea fill, and another tool's results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from muraldata.base.errors import MuralError
from muraldata.base.files import sha256_of
from muraldata.dataset.sharing.export import pair_name
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.imaging.files import read_image, require_size
from muraldata.imaging.folders import Partners
from muraldata.imaging.sheets import with_holes
from muraldata.lines.settings import LineSettings
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.inpainter import Inpainter
from muraldata.restoration.guidance import intact_lines

TELEA_RADIUS_PX = 3


@dataclass(frozen=True)
class Method:
    name: str
    condition: str | None  # where its lines come from, if that is ours to choose
    guides: Callable[[Pair], np.ndarray | None]
    fill: Callable[[Sequence[Pair], list[Any]], Sequence[np.ndarray]]
    about: dict[str, Any] = field(default_factory=dict)
    timed: bool = True


def telea() -> Method:
    def fill(pairs: Sequence[Pair], guides: list[Any]) -> list[np.ndarray]:
        return [
            cv2.inpaint(with_holes(p.image, p.mask), p.mask.view(np.uint8), TELEA_RADIUS_PX, cv2.INPAINT_TELEA)
            for p in pairs
        ]

    return Method("Telea", None, lambda pair: None, fill)


def from_folder(folder: Path, wanted: Sequence[str]) -> Method:
    files = Partners(folder, "result")
    try:
        paths = {name: files.of(name + ".png") for name in wanted}
    except MuralError as error:
        raise MuralError(
            f"There is {error}. Name the results like the pictures that `muraldata export` writes."
        ) from None

    def fill(pairs: Sequence[Pair], guides: list[Any]) -> list[np.ndarray]:
        results = []
        for pair in pairs:
            path = paths[pair_name(pair)]
            require_size(path, result := read_image(path), pair.mask.shape)
            results.append(np.where(pair.mask[..., None], result, pair.image))
        return results

    return Method(folder.resolve().name, None, lambda pair: None, fill, timed=False)


def _gflop(model: Inpainter, pair: Pair) -> float:
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # it cannot count fused attention
        model.inpaint([pair.image], [pair.mask], [pair.lines])
    return counter.get_total_flops() / 1e9


def from_checkpoint(
    name: str, checkpoint: Checkpoint, conditions: list[str], pairs: Pairs, lines: LineSettings, device: torch.device
) -> list[Method]:
    model, sources = checkpoint.model(device), pairs.manifest.sources
    trained_on = set(checkpoint.training["trained_on"])
    about = {
        "model": checkpoint.settings.model,
        "sha256": sha256_of(checkpoint.path),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "gflop": _gflop(model, pairs.pair(0)),
        "seen_in_training": [n for n in pairs.manifest.names_in(pairs.split) if sources[n].sha256[:12] in trained_on],
    }
    guides: dict[str, Callable[[Pair], np.ndarray]] = {
        "intact": lambda pair: getattr(pair, model.guide),
        "damaged": lambda pair: intact_lines(pair.image, pair.mask, model.guide, lines, str(device)),
        "none": lambda pair: np.zeros_like(pair.mask),
    }

    def fill(batch: Sequence[Pair], layers: list[Any]) -> list[np.ndarray]:
        return list(model.inpaint([pair.image for pair in batch], [pair.mask for pair in batch], layers))

    return [Method(name, condition, guides[condition], fill, about) for condition in conditions]
