"""Loss terms. Each is a function of tensors, finite for an empty mask, and zero for a perfect result."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Features = dict[str, Tensor]


def l1_by_hole_share(output: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """MuralNet Eq. 7, divided by the hole share as in the authors' code."""
    return F.l1_loss(output, target) / mask.mean().clamp(min=0.01)


def feature_distance(output: Features, target: Features, layers: Iterable[str]) -> Tensor:
    return torch.stack([(output[layer] - target[layer]).abs().mean(dtype=torch.float32) for layer in layers]).sum()


def gram(features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):  # differences of Gram matrices need every bit
        flat = features.flatten(2).float()
        return flat @ flat.mT / features[0].numel()


def ranked(values: Tensor) -> Tensor:
    return values.flatten(2).float().contiguous().sort(dim=2).values


def histogram_distance(output: Tensor, ranked_target: Tensor) -> Tensor:
    """MuralNet Eq. 8. Exact histogram matching gives each value the target's value of the same rank."""
    return F.mse_loss(ranked(output), ranked_target)


def edge_strength(image: Tensor) -> Tensor:
    """What Canny thresholds (grey, 3 x 3 Gaussian, Sobel, L1 norm, in 0-255), with a gradient."""
    # kornia's filters would copy their kernels to the GPU in every step, which makes the host wait.
    red, green, blue = image.float().split(1, dim=1)
    grey = F.pad(255 * (0.299 * red + 0.587 * green + 0.114 * blue), (1, 1, 1, 1), "reflect")
    smooth = F.avg_pool2d(F.avg_pool2d(grey, 2, 1), 2, 1)  # two box filters make the 1-2-1 kernel
    boxed = F.avg_pool2d(F.pad(smooth, (1, 1, 1, 1), "replicate"), 2, 1)
    across, down = F.avg_pool2d(boxed.diff(dim=3), (2, 1), 1), F.avg_pool2d(boxed.diff(dim=2), (1, 2), 1)
    return 8 * (across.abs() + down.abs())


def edge_loss(output: Tensor, sketch_in_hole: Tensor, canny_low: float) -> Tensor:
    """SCAnet Eq. 9, made differentiable: cross-entropy for "there is an edge", at sketch pixels only."""
    threshold = max(canny_low, 1)
    missed = F.softplus(4 * (1 - edge_strength(output) / threshold))
    return (missed * sketch_in_hole).sum() / sketch_in_hole.sum().clamp(min=1)


class Adversary(nn.Module):
    """A discriminator with both sides of its game, whose gradients never cross."""

    def __init__(self, discriminator: nn.Module, hinge: bool) -> None:
        super().__init__()
        self.discriminator, self.hinge = discriminator, hinge

    def _logits(self, pictures: Tensor) -> Tensor:
        return self.discriminator(pictures.contiguous(memory_format=torch.channels_last)).float()

    def generator_loss(self, fake: Tensor) -> Tensor:
        self.requires_grad_(False)
        logits = self._logits(fake)
        self.requires_grad_(True)
        return -logits.mean() if self.hinge else F.softplus(-logits).mean()

    def discriminator_loss(self, fake: Tensor, real: Tensor) -> Tensor:
        cost: Callable[[Tensor], Tensor] = (lambda x: F.relu(1 + x)) if self.hinge else F.softplus
        on_fake, on_real = self._logits(torch.cat([fake.detach(), real])).chunk(2)
        return (cost(on_fake).mean() + cost(-on_real).mean()) / 2
