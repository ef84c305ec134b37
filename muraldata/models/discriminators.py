"""The two papers' discriminators. Both return a map of logits."""

from torch import nn
from torch.nn.utils.parametrizations import spectral_norm


def _chain(convs: list[nn.Conv2d]) -> nn.Sequential:
    layers = [layer for conv in convs for layer in (spectral_norm(conv), nn.LeakyReLU(0.2, inplace=True))]
    return nn.Sequential(*layers[:-1])


def patch_gan() -> nn.Sequential:
    """MuralNet's 70 x 70 PatchGAN, on RGB."""
    shapes = [(3, 64, 2), (64, 128, 2), (128, 256, 2), (256, 512, 1), (512, 1, 1)]
    return _chain([nn.Conv2d(inputs, outputs, 4, stride, 1, bias=False) for inputs, outputs, stride in shapes])


def sn_patch_gan() -> nn.Sequential:
    """SCAnet's SN-PatchGAN, on RGB, mask and sketch."""
    shapes = [(5, 48), (48, 96), (96, 192), (192, 192), (192, 1)]
    return _chain([nn.Conv2d(inputs, outputs, 5, 2, 2) for inputs, outputs in shapes])
