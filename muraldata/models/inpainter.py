"""What every model offers: fill the holes of a picture, guided by a drawing."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.devices import autocast


def paste(fill: Tensor, image: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask > 0, fill, image)


def whiten_holes(image: Tensor, mask: Tensor) -> Tensor:
    return image.masked_fill(mask > 0, 1)


def as_batch(arrays: Sequence[np.ndarray] | np.ndarray, device: torch.device) -> Tensor:
    """uint8 RGB pictures or bool layers as one N x C x H x W float tensor in 0-1."""
    stack = torch.from_numpy(np.stack(list(arrays))).to(device)
    return stack[:, None].float() if stack.dtype == torch.bool else stack.permute(0, 3, 1, 2) / 255


class Inpainter(nn.Module):
    """Pictures are N x 3 x H x W in 0-1. Mask and guide are N x 1 x H x W, with 1 for hole and line."""

    guide = "lines"  # the layer that the model is trained with: "lines" or "sketch"
    multiple_px = 8
    least_px = 32

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """The whole picture as the model would paint it, for sides that are a multiple of `multiple_px`."""
        raise NotImplementedError

    def forward(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        """The picture with its holes filled, at any size."""
        height, width = image.shape[-2:]
        rows, columns = (max(self.least_px - side, -side % self.multiple_px) for side in (height, width))
        layers = [F.pad(x, (0, columns, 0, rows), "replicate") if rows or columns else x for x in (image, mask, guide)]
        return paste(self.fill(*layers)[..., :height, :width].float().clamp(0, 1), image, mask)

    @torch.inference_mode()
    def inpaint(
        self,
        images: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
        guides: Sequence[np.ndarray],
        dtype: torch.dtype = torch.float32,
    ) -> np.ndarray:
        """N x H x W x 3 uint8 from uint8 pictures and bool layers of one size."""
        device = next(self.parameters()).device
        with autocast(dtype, device):
            result = self(*(as_batch(arrays, device) for arrays in (images, masks, guides)))
        return (result * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
