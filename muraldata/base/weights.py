"""Finding and reading weight files. Nothing here unpickles code or falls back to other weights."""

import os
import pickle
from pathlib import Path
from typing import TYPE_CHECKING

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file

if TYPE_CHECKING:
    from torch import Tensor, nn

BUNDLED_DIR = Path(__file__).parents[1] / "weights"
HUB_TIMEOUT_SECONDS = 5  # for its first answer, unless HF_HUB_ETAG_TIMEOUT is set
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
    timeout = float(os.environ.get("HF_HUB_ETAG_TIMEOUT", HUB_TIMEOUT_SECONDS))
    try:
        # One request that is not retried. The download would try an unreachable hub for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, file), timeout=timeout)
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's HTTP client has exception classes of its own
        raise MuralError(
            f"The {name} weights could not be downloaded ({type(error).__name__}). Set HF_ENDPOINT to a mirror of "
            f"Hugging Face, or fetch {file} from https://huggingface.co/{repository} on another machine and pass it "
            f"with {option}."
        ) from None


def read_tensors(path: Path) -> dict[str, "Tensor"]:
    import torch
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    existing_file(path, "weights file")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, ValueError, LookupError):
        raise MuralError(f"{path} is not a .safetensors or .pth file of plain tensors, or it is damaged.") from None


def load_into(network: "nn.Module", tensors: dict[str, "Tensor"], path: Path, what: str, assign: bool = False) -> None:
    """With `assign` the network keeps the tensors themselves, as one that was built on the meta device must."""
    try:
        network.load_state_dict(tensors, assign=assign)
    except RuntimeError:
        raise MuralError(
            f"{path} does not hold the weights of {what}: its tensors have other names or sizes."
        ) from None
