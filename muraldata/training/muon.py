"""Muon (Jordan et al. 2024): momentum, made orthogonal before it is applied.

torch.optim.Muon refuses convolution weights, and always multiplies in bfloat16, which most laptop CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from muraldata.base.devices import fast_dtype

MOMENTUM, DECAY = 0.9, 0.05


def orthogonalised(matrices: Tensor) -> Tensor:
    """N x rows x columns with all singular values near 1, by a quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(fast_dtype(matrices.device))
    for _ in range(5):
        square = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            by_shape[parameter.shape].append(parameter)
        for shape, parameters in by_shape.items():
            directions = []
            for parameter in parameters:
                momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
                directions.append(
                    parameter.grad.lerp(momentum.lerp_(parameter.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                )
            updates = orthogonalised(torch.stack(directions))
            scale = 0.2 * max(updates.shape[1:]) ** 0.5  # gives steps of Adam's size, so that one rate serves both
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * DECAY).add_(update.reshape(shape), alpha=-group["lr"] * scale)


def muon_and_adam(network: torch.nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the weights, and Adam for the biases and gains, which are not matrices."""
    parameters = list(network.parameters())
    return [
        Muon([p for p in parameters if p.ndim > 1], rate),
        torch.optim.Adam([p for p in parameters if p.ndim == 1], rate, fused=True),
    ]
