"""Muon (Jordan et al. 2024): momentum, made orthogonal before it is applied.

torch.optim.Muon refuses convolution weights, and always multiplies in bfloat16, which most laptop CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from muraldata.base.devices import fast_dtype

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
ADAM_UPDATE_RMS = 0.2  # updates are scaled to this, so that one learning rate serves Muon and Adam
EPS = 1e-12


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """(N, rows, columns) with all singular values near 1, by a quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + EPS)
    x = x.to(dtype)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    dtype: torch.dtype | None = None  # of the Newton-Schulz iteration; None is the device's fastest

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    def _nesterov_direction(self, parameter: Tensor) -> Tensor:
        assert parameter.grad is not None
        state = self.state[parameter]
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(parameter)
        state["momentum"].lerp_(parameter.grad, 1 - MOMENTUM)
        return parameter.grad.lerp(state["momentum"], MOMENTUM)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)  # weights of one shape are orthogonalised as one batch
        for parameter in group["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        for shape, parameters in by_shape.items():
            directions = [self._nesterov_direction(parameter).flatten(1) for parameter in parameters]
            updates = orthogonalise(torch.stack(directions), self.dtype or fast_dtype(parameters[0].device))
            scale = ADAM_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - group["lr"] * WEIGHT_DECAY)
                parameter.add_(update.reshape(shape), alpha=-group["lr"] * scale)


def muon_and_adam(network: torch.nn.Module, lr: float) -> list[torch.optim.Optimizer]:
    """Muon for the weights, and Adam for the biases and gains, which are not matrices."""
    matrices = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    optimizers: list[torch.optim.Optimizer] = []
    if matrices:
        optimizers.append(Muon(matrices, lr))
    if others:
        optimizers.append(torch.optim.Adam(others, lr, fused=True))
    return optimizers
