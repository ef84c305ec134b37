"""Finding and reading weight files. Nothing here unpickles code or falls back to other weights."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file

if TYPE_CHECKING:
    from torch import Tensor, nn

BUNDLED_DIR = Path(__file__).parents[1] / "weights"
HUB_FILES = {
    "biped": ("kornia/dexined", "DexiNed_BIPED_10.pth"),
    "vgg16": ("timm/vgg16.tv_in1k", "model.safetensors"),
    "vgg19": ("timm/vgg19.tv_in1k", "model.safetensors"),
}


def hub_file(name: str, option: str) -> Path:
    """The cached file, downloaded on first use. `option` is how the user can supply it instead."""
    import huggingface_hub

    repository, file = HUB_FILES[name]
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's HTTP client has exception classes of its own
        raise MuralError(
            f"The {name} weights could not be downloaded ({type(error).__name__}). Fetch {file} from "
            f"https://huggingface.co/{repository} on another machine and pass it with {option}."
        ) from None


def read_tensors(path: Path) -> dict[str, "Tensor"]:
    import torch
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        if existing_file(path, "weights file").suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, ValueError, LookupError):
        raise MuralError(f"{path} is not a .safetensors or .pth file of plain tensors, or it is damaged.") from None


def load_into(network: "nn.Module", tensors: dict[str, "Tensor"], path: Path, what: str) -> None:
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise MuralError(
            f"{path} does not hold the weights of {what}: its tensors have other names or sizes."
        ) from None
