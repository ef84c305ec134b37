"""What every model offers: fill the holes of a picture, guided by a drawing."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.devices import autocast, channels_last, one_pass_at_a_time
from muraldata.base.errors import MuralError
from muraldata.models.plugins import user_code

GUIDES = ("lines", "sketch")
PLAIN_MULTIPLE_PX = 32  # enough for a U-Net that halves its input five times


def paste(fill: Tensor, image: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask > 0, fill, image)


def whiten_holes(image: Tensor, mask: Tensor) -> Tensor:
    return image.masked_fill(mask > 0, 1)


def cat_channels(*layers: Tensor) -> Tensor:
    """The layers as one tensor in the channels-last layout, in which convolutions are fastest."""
    return torch.cat(layers, dim=1).contiguous(memory_format=torch.channels_last)


def as_batch(arrays: Sequence[np.ndarray] | np.ndarray, device: torch.device) -> Tensor:
    """uint8 RGB pictures or bool layers as one (N, C, H, W) float tensor in 0-1."""
    stack = torch.from_numpy(np.stack(list(arrays))).to(device)
    if stack.dtype == torch.bool:
        return stack[:, None].float()
    return stack.permute(0, 3, 1, 2) / 255


class Inpainter(nn.Module):
    """Pictures are (N, 3, H, W) in 0-1. Mask and guide are (N, 1, H, W), with 1 for hole and line."""

    guide = "lines"  # the layer that the model is trained with: one of GUIDES
    multiple_px = 8
    least_px = 32
    copies_texture = False  # whether its fills take their texture from the wall

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """The whole picture as the model would paint it, for sides that are a multiple of `multiple_px`."""
        raise NotImplementedError

    def _padding(self, side: int) -> int:
        padded = max(side, self.least_px)
        return padded + -padded % self.multiple_px - side

    def _at_any_size(self, function: Callable[..., Tensor], image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        height, width = image.shape[-2:]
        padding = (0, self._padding(width), 0, self._padding(height))
        layers = [image, mask, guide]
        if any(padding):
            layers = [F.pad(layer, padding, "replicate") for layer in layers]
        return function(*layers)[..., :height, :width].float()

    def predict(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """`fill` at any size. It is not clamped, so that a loss can pull back a value that is out of range."""
        return self._at_any_size(self.fill, image, mask, guide)

    def predict_smooth(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """`predict` without any texture that the model copies, which a pixel loss would only punish."""
        return self.predict(image, mask, guide)

    def detail_layers(self) -> nn.Module:
        """The layers that draw strokes and edges, which are all that `--adapt` trains."""
        return self

    def forward(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """The picture with its holes filled, at any size."""
        return paste(self.predict(image, mask, guide).clamp(0, 1), image, mask)

    def to_device(self, device: torch.device) -> Self:
        return channels_last(self, device)

    @torch.inference_mode()
    def inpaint(
        self,
        images: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
        guides: Sequence[np.ndarray],
        dtype: torch.dtype = torch.float32,
        *,
        smooth: bool = False,
    ) -> np.ndarray:
        """(N, H, W, 3) uint8 from uint8 pictures and bool layers of one size. `smooth` leaves out copied texture."""
        device = next(self.parameters()).device
        image, mask, guide = as_batch(images, device), as_batch(masks, device), as_batch(guides, device)
        with one_pass_at_a_time(device), autocast(dtype, device):
            if smooth:
                result = paste(self.predict_smooth(image, mask, guide).clamp(0, 1), image, mask)
            else:
                result = self(image, mask, guide)
        pixels = (result * 255).round().byte()
        return pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy()


class PlainModel(Inpainter):
    """A user's `nn.Module` as an `Inpainter`. It keeps PyTorch's usual memory layout, which `Tensor.view` needs."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.guide = getattr(network, "guide", Inpainter.guide)
        self.multiple_px = getattr(network, "multiple_px", PLAIN_MULTIPLE_PX)
        if self.guide not in GUIDES:
            raise MuralError(f'The guide of the model {name} must be "lines" or "sketch".')
        if not isinstance(self.multiple_px, int) or self.multiple_px < 1:
            raise MuralError(f"multiple_px of the model {name} must be a whole number above 0.")

    def to_device(self, device: torch.device) -> Self:
        return self.to(device)

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        blanked = image.masked_fill(mask > 0, 0)
        # Copies, so that a network that works in place cannot change the mask with which its result is pasted.
        inputs = [layer.clone(memory_format=torch.contiguous_format) for layer in (blanked, mask, guide)]
        advice = (
            f"\nIts input was {tuple(image.shape)}. Sides are padded to a multiple of the class's multiple_px, "
            f"which is {self.multiple_px}."
        )
        with user_code(f"The model {self.name}", advice):
            output = self.network(*inputs)
        if not isinstance(output, Tensor) or output.shape != image.shape:
            found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise MuralError(f"The model {self.name} must return one N x 3 x H x W tensor, not {found}.{advice}")
        return output
