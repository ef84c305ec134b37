"""Instance norm that keeps its input's dtype and memory layout on every device."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPS = 1e-5
SPATIAL = (2, 3)


def _spatial_mean(x: Tensor) -> Tensor:
    return x.mean(SPATIAL, keepdim=True, dtype=torch.float32)  # (N, C, 1, 1)


class ElementwiseNorm(torch.autograd.Function):
    """Only the statistics are float32. Autograd's own backward pass would make float32 tensors of the full size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        centred = x - _spatial_mean(x).to(x.dtype)
        length = torch.linalg.vector_norm(centred, dim=SPATIAL, keepdim=True, dtype=torch.float32)
        variance = length.square() / (x.shape[2] * x.shape[3])
        scale = (variance + EPS).rsqrt().to(x.dtype)
        ctx.save_for_backward(centred, scale)  # and not the output, which a ReLU changes in place
        return centred * scale

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        centred, scale = ctx.saved_tensors
        output = centred * scale
        along_output = _spatial_mean(output * grad).to(grad.dtype)
        centred_grad = grad - _spatial_mean(grad).to(grad.dtype)
        return torch.addcmul(centred_grad, output, along_output, value=-1) * scale


class InstanceNorm(nn.Module):
    """Of (N, C, H, W), with no weights.

    On a CPU, group norm does this in one kernel. On CUDA it would make a contiguous float32 copy of its input.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type == "cpu":
            return F.group_norm(x, x.shape[1], eps=EPS)
        return ElementwiseNorm.apply(x)
