"""Checkpoints: safetensors files whose metadata says what they hold. docs/format.md describes them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from muraldata.base.devices import channels_last
from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, existing_file, write_bytes
from muraldata.base.weights import BUNDLED_DIR, load_into
from muraldata.lines.settings import LineSettings
from muraldata.models.inpainter import Inpainter
from muraldata.models.lite import Lite
from muraldata.models.muralnet import MuralNet
from muraldata.models.scanet import SCAnet
from muraldata.models.settings import ModelSettings

FORMAT_VERSION = 1
BUNDLED = BUNDLED_DIR / "lite.safetensors"
_MODELS: dict[str, Callable[[ModelSettings], Inpainter]] = {"muralnet": MuralNet, "scanet": SCAnet, "lite": Lite}


def build_model(settings: ModelSettings) -> Inpainter:
    return _MODELS[settings.model](settings)


def save_checkpoint(
    path: Path, parts: dict[str, dict[str, Tensor]], model: ModelSettings, lines: LineSettings, training: dict[str, Any]
) -> None:
    """`parts["model"]` is the model's weights. Other parts are for resuming."""
    tensors = {
        f"{part}.{k}": v.detach().cpu().contiguous().clone() for part, state in parts.items() for k, v in state.items()
    }
    about = {"format_version": FORMAT_VERSION, "model": model.as_dict(), "lines": lines.as_dict(), "training": training}
    write_bytes(path, save(tensors, metadata={"muraldata": json.dumps(about)}))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: ModelSettings
    lines: LineSettings
    training: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike | None) -> "Checkpoint":
        """A file, a run folder (its best checkpoint), or for None or "bundled" the bundled restorer."""
        file = BUNDLED if path is None or path == "bundled" else Path(path)
        file = existing_file(file / "best.safetensors" if file.is_dir() else file, "checkpoint")
        try:
            with safe_open(file, "pt") as stored:
                about = json.loads((stored.metadata() or {})["muraldata"])
            if about["format_version"] > FORMAT_VERSION:
                raise MuralError(f"{file} has format version {about['format_version']}, which needs a newer muraldata.")
            return cls(file, ModelSettings.parse(about["model"]), LineSettings.parse(about["lines"]), about["training"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise MuralError(
                f"{file} is not a muraldata checkpoint, or it is damaged. Use a best.safetensors from muraldata train."
            ) from None

    @property
    def model_name(self) -> str:
        return self.settings.model

    def description(self) -> dict[str, Any]:
        """The model's name under "model", and the fields of its config."""
        return self.settings.as_dict()

    def part(self, name: str) -> dict[str, Tensor]:
        with safe_open(self.path, "pt") as stored:
            keys = [key for key in stored.keys() if key.startswith(name + ".")]  # noqa: SIM118 (not a dict)
            return {key.removeprefix(name + "."): stored.get_tensor(key) for key in keys}

    def model(self, device: torch.device) -> Inpainter:
        model = build_model(self.settings)
        load_into(model, self.part("model"), self.path, self.settings.model)
        return channels_last(model, device).eval().requires_grad_(False)
