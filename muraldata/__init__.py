"""Build inpainting datasets from mural photographs, train line-guided models, score them and restore murals."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from muraldata.base.errors import MuralError
    from muraldata.dataset.augment import augment
    from muraldata.dataset.bank import build_masks
    from muraldata.dataset.build import build_lines
    from muraldata.dataset.export import export
    from muraldata.dataset.loader import ShardDataset
    from muraldata.dataset.verify import verify
    from muraldata.evaluation.evaluate import evaluate
    from muraldata.imaging.files import read_image
    from muraldata.imaging.synthetic import paint
    from muraldata.report.page import write_report
    from muraldata.restoration.restore import restore
    from muraldata.training.train import train
    from muraldata.workflows.demo import demo
    from muraldata.workflows.pipeline import run

# Each name is imported on first use, because PyTorch takes seconds to load.
_HOMES = {
    "MuralError": "base.errors",
    "ShardDataset": "dataset.loader",
    "augment": "dataset.augment",
    "build_lines": "dataset.build",
    "build_masks": "dataset.bank",
    "demo": "workflows.demo",
    "evaluate": "evaluation.evaluate",
    "export": "dataset.export",
    "paint": "imaging.synthetic",
    "read_image": "imaging.files",
    "restore": "restoration.restore",
    "run": "workflows.pipeline",
    "train": "training.train",
    "verify": "dataset.verify",
    "write_report": "report.page",
}
__all__ = [
    "MuralError", "ShardDataset", "augment", "build_lines", "build_masks", "demo", "evaluate", "export",
    "paint", "read_image", "restore", "run", "train", "verify", "write_report",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'muraldata' has no attribute '{name}'")
    return getattr(importlib.import_module(f"muraldata.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
