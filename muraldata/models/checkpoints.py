"""Checkpoints: safetensors files whose metadata says what they hold. docs/format.md describes them.

Opening one reads only that metadata, and loads neither PyTorch nor a plug-in.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, existing_file, write_bytes
from muraldata.base.weights import BUNDLED_DIR, load_into
from muraldata.lines.settings import LineSettings
from muraldata.models import format1
from muraldata.models.registry import ModelSpec, build_model, changed_fields, model_names

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from muraldata.models.inpainter import Inpainter

FORMAT_VERSION = 2
BUNDLED = BUNDLED_DIR / "lite.safetensors"
BEST = "best.safetensors"
LAST = "last.safetensors"


class DamagedCheckpointError(MuralError):
    """The file is cut short, or was never a checkpoint."""


def save_checkpoint(
    path: Path, parts: dict[str, dict[str, "Tensor"]], spec: ModelSpec, lines: LineSettings, training: dict[str, Any]
) -> None:
    """`parts["model"]` is the model's weights. Other parts are for resuming."""
    from safetensors.torch import save

    tensors = {}
    for part, state in parts.items():
        for name, tensor in state.items():
            # Cloned, because safetensors refuses tied weights.
            tensors[f"{part}.{name}"] = tensor.detach().cpu().contiguous().clone()
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": spec.name,
        "config": spec.config,
        "changed": list(changed_fields(spec)),
        "lines": lines.as_dict(),
        "training": training,
    }
    write_bytes(path, save(tensors, metadata={"muraldata": json.dumps(metadata)}))


def checkpoint_file(path: PathLike | None) -> Path:
    """The file that `path` stands for, which need not exist."""
    if path is None or path == "bundled":
        return BUNDLED
    return Path(path, BEST) if Path(path).is_dir() else Path(path)


def _read_metadata(file: Path) -> dict[str, Any]:
    with safe_open(file, "numpy") as stored:
        metadata = json.loads((stored.metadata() or {})["muraldata"])
    version = metadata["format_version"]
    if version > FORMAT_VERSION:
        raise MuralError(f"{file} has format version {version}, which needs a newer muraldata.")
    return format1.upgrade(metadata) if version == 1 else metadata


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: ModelSpec
    lines: LineSettings
    training: dict[str, Any]
    changed_config: dict[str, Any]  # the fields that were not at their default, such as a paper's ablations

    @classmethod
    def open(cls, path: PathLike | None) -> "Checkpoint":
        """A file, a run folder (its best checkpoint), or for None or "bundled" the bundled restorer."""
        file = checkpoint_file(path)
        if file.name == BEST and not file.exists() and file.with_name(LAST).exists():
            raise MuralError(
                f"There is no {file} yet: it comes from a run's last stage. "
                f"Run the train command again to finish, or use {file.with_name(LAST)} as it stands."
            )
        try:
            metadata = _read_metadata(existing_file(file, "checkpoint"))
            spec = ModelSpec(str(metadata["model"]), dict(metadata["config"]))
            changed = {name: spec.config[name] for name in metadata["changed"]}
            return cls(file, spec, LineSettings.parse(metadata["lines"]), dict(metadata["training"]), changed)
        except (SafetensorError, LookupError, TypeError, ValueError):
            raise DamagedCheckpointError(
                f"{file} is not a muraldata checkpoint, or it is damaged. Use a {BEST} from muraldata train."
            ) from None

    @property
    def model_name(self) -> str:
        return self.spec.name

    @property
    def unfinished_stage(self) -> str | None:
        """The stage that the weights are from, if it is not the last. They are then not the whole model."""
        return self.training.get("unfinished_stage")

    def description(self) -> dict[str, Any]:
        """The model's name under "model", the fields of its config, and "unfinished_stage" if there is one."""
        description = {"model": self.spec.name, **self.spec.config}
        if self.unfinished_stage:
            description["unfinished_stage"] = self.unfinished_stage
        return description

    def part(self, name: str) -> dict[str, "Tensor"]:
        prefix = f"{name}."
        with safe_open(self.path, "pt") as stored:
            keys = [key for key in stored.keys() if key.startswith(prefix)]  # noqa: SIM118 (not a dict)
            # Cloned, because a tensor keeps its file mapped, and Windows cannot replace such a file.
            return {key.removeprefix(prefix): stored.get_tensor(key).clone() for key in keys}

    def model(self, device: "torch.device") -> "Inpainter":
        """The network with these weights, ready for inference."""
        import torch

        if self.spec.name not in model_names():
            raise MuralError(
                f"{self.path} holds the model {self.spec.name!r}, which is not built in. "
                "Give the file that registers it with --plugin FILE.py."
            )
        try:
            with torch.random.fork_rng(devices=[]):  # the initial weights must not use up the caller's random numbers
                model = build_model(self.spec)
        except SettingError as error:
            raise MuralError(f"{self.path} was saved by another version of {self.spec.name}: {error}") from None
        load_into(model, self.part("model"), self.path, self.spec.name)
        return model.to_device(device).eval().requires_grad_(False)
