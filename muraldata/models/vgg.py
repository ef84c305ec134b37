"""VGG-16 and VGG-19 features, for perceptual losses and metrics, without torchvision."""

from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor, nn

from muraldata.base.weights import hub_file, load_into, read_tensors

DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # convolutions in each block
WIDTHS = (64, 128, 256, 512, 512)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class VGG(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.depths = DEPTHS[name]
        self.features = nn.Sequential()
        self.names: list[str] = []
        in_channels = 3
        for block, (depth, width) in enumerate(zip(self.depths, WIDTHS, strict=True), start=1):
            for layer in range(1, depth + 1):
                self.features.extend(nn.Sequential(nn.Conv2d(in_channels, width, 3, padding=1), nn.ReLU(inplace=True)))
                self.names += [f"conv{block}_{layer}", f"relu{block}_{layer}"]
                in_channels = width
            self.features.append(nn.MaxPool2d(2))
            self.names.append(f"pool{block}")
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)
        self.requires_grad_(False)

    def block_end(self, block: int) -> str:
        return f"relu{block}_{self.depths[block - 1]}"

    def forward(self, image: Tensor, layers: Collection[str]) -> dict[str, Tensor]:
        """The named layers for RGB in 0-1, in one pass that stops at the deepest of them."""
        x = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        wanted = set(layers)
        found: dict[str, Tensor] = {}
        for name, layer in zip(self.names, self.features, strict=True):
            if len(found) == len(wanted):
                break
            x = layer(x)
            if name in wanted:
                found[name] = x
        return found


def load_vgg(name: str, file: str | None, option: str) -> VGG:
    """ImageNet weights from `file`, or else from the hub. `option` is how the user can give a file."""
    path = Path(file) if file else hub_file(name, option)
    weights = {key: tensor for key, tensor in read_tensors(path).items() if key.startswith("features.")}
    network = VGG(name)
    load_into(network, weights, path, name.upper())
    return network.eval()
