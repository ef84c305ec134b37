"""Loss terms. Each is a mean over samples, finite for an empty mask, and zero for a perfect result."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

Features = dict[str, Tensor]

LUMA_WEIGHTS = (0.299, 0.587, 0.114)
SOBEL_GAIN = 8  # the sum of the Sobel kernel's magnitudes, which the averages below divide out
EDGE_SHARPNESS = 4  # the logit of "there is an edge" changes by this much between no edge and Canny's threshold
EPS = 1e-12


def feature_distance(output: Features, target: Features, layers: Iterable[str]) -> Tensor:
    """The L1 distance, summed over the layers."""
    distances = [(output[layer] - target[layer]).abs().mean(dtype=torch.float32) for layer in layers]
    return torch.stack(distances).sum()


def cosine_distance(output: Features, target: Features) -> Tensor:
    """One minus the cosine similarity of the feature vectors, summed over the layers."""
    similarities = [F.cosine_similarity(output[layer].float(), target[layer].float(), eps=1e-3) for layer in output]
    return torch.stack([1 - similarity.mean() for similarity in similarities]).sum()


def gram(features: Tensor) -> Tensor:
    """(N, C, C) from (N, C, H, W)."""
    with torch.autocast(features.device.type, enabled=False):  # differences of Gram matrices need every bit
        flat = features.flatten(2).float()
        return flat @ flat.mT / features[0].numel()


def sort_channels(values: Tensor) -> Tensor:
    """(N, C, HW) from (N, C, H, W), with each channel's values in rising order."""
    return values.flatten(2).float().contiguous().sort(dim=2).values


def histogram_distance(output: Tensor, sorted_target: Tensor) -> Tensor:
    """MuralNet Eq. 8. Exact histogram matching gives each value the target's value of the same rank."""
    return F.mse_loss(sort_channels(output), sorted_target)


def edge_strength(image: Tensor) -> Tensor:
    """What Canny thresholds (grey, 3 x 3 Gaussian, Sobel, L1 norm, in 0-255), with a gradient. (N, 1, H, W)."""
    # kornia's filters would copy their kernels to the GPU in every step, which makes the host wait.
    red, green, blue = image.float().split(1, dim=1)
    grey = 255 * (LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue)
    grey = F.pad(grey, (1, 1, 1, 1), "reflect")
    smooth = F.avg_pool2d(F.avg_pool2d(grey, 2, stride=1), 2, stride=1)  # two box filters make the 1-2-1 kernel
    boxed = F.avg_pool2d(F.pad(smooth, (1, 1, 1, 1), "replicate"), 2, stride=1)
    grad_x = F.avg_pool2d(boxed.diff(dim=3), (2, 1), stride=1)
    grad_y = F.avg_pool2d(boxed.diff(dim=2), (1, 2), stride=1)
    return SOBEL_GAIN * (grad_x.abs() + grad_y.abs())


def edge_loss(output: Tensor, sketch_in_hole: Tensor, sketch_share: Tensor, canny_low: float) -> Tensor:
    """SCAnet Eq. 9, made differentiable: cross-entropy for "there is an edge", at sketch pixels only.

    `sketch_share` is the mean of `sketch_in_hole` over the whole batch.
    """
    logits = EDGE_SHARPNESS * (edge_strength(output) / max(canny_low, 1) - 1)
    missed = F.softplus(-logits)
    return (missed * sketch_in_hole).mean() / sketch_share.clamp(min=EPS)


class Adversary(nn.Module):
    """A discriminator with both sides of its game, whose gradients never cross."""

    def __init__(self, discriminator: nn.Module, hinge: bool) -> None:
        super().__init__()
        self.discriminator = discriminator.eval()  # see `update_spectral_norms`
        self.hinge = hinge

    @torch.no_grad()
    def update_spectral_norms(self) -> None:
        """One power iteration for each update. One for each pass would judge a batch's parts by different weights."""
        self.discriminator.train()
        for layer in self.discriminator.modules():
            if parametrize.is_parametrized(layer, "weight"):
                _ = layer.weight  # in training mode, reading the weight runs the iteration
        self.discriminator.eval()

    def _logits(self, pictures: Tensor) -> Tensor:
        return self.discriminator(pictures.contiguous(memory_format=torch.channels_last)).float()

    def generator_loss(self, fake: Tensor) -> Tensor:
        self.requires_grad_(False)
        try:
            logits = self._logits(fake)
        finally:  # a pass that runs out of memory is tried again
            self.requires_grad_(True)
        return -logits.mean() if self.hinge else F.softplus(-logits).mean()

    def discriminator_loss(self, fake: Tensor, real: Tensor) -> Tensor:
        on_fake, on_real = self._logits(torch.cat([fake.detach(), real])).chunk(2)
        if self.hinge:
            return (F.relu(1 + on_fake).mean() + F.relu(1 - on_real).mean()) / 2
        return (F.softplus(on_fake).mean() + F.softplus(-on_real).mean()) / 2
