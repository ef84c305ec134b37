"""The two papers' discriminators. Both return a map of logits."""

from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

LEAKY_SLOPE = 0.2


def _spectral_stack(*convs: nn.Conv2d) -> nn.Sequential:
    """The convolutions with spectral norm, and a leaky ReLU after each but the last."""
    stack = nn.Sequential()
    for conv in convs[:-1]:
        stack.append(spectral_norm(conv))
        stack.append(nn.LeakyReLU(LEAKY_SLOPE, inplace=True))
    return stack.append(spectral_norm(convs[-1]))


def patch_gan() -> nn.Sequential:
    """MuralNet's 70 x 70 PatchGAN, on RGB."""
    return _spectral_stack(
        nn.Conv2d(3, 64, 4, stride=2, padding=1, bias=False),
        nn.Conv2d(64, 128, 4, stride=2, padding=1, bias=False),
        nn.Conv2d(128, 256, 4, stride=2, padding=1, bias=False),
        nn.Conv2d(256, 512, 4, padding=1, bias=False),
        nn.Conv2d(512, 1, 4, padding=1, bias=False),
    )


def sn_patch_gan() -> nn.Sequential:
    """SCAnet's SN-PatchGAN, on RGB, mask and sketch."""
    return _spectral_stack(
        nn.Conv2d(5, 48, 5, stride=2, padding=2),
        nn.Conv2d(48, 96, 5, stride=2, padding=2),
        nn.Conv2d(96, 192, 5, stride=2, padding=2),
        nn.Conv2d(192, 192, 5, stride=2, padding=2),
        nn.Conv2d(192, 1, 5, stride=2, padding=2),
    )
