"""SCAnet (Cao et al., PLOS ONE 2024): a gated coarse network, then a fine one with sketch-aware attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.models.inpainter import Inpainter, paste, whiten_holes
from muraldata.models.settings import ModelSettings

SOFTMAX_SCALE = 10
CELL_PX = 8

# A layer is its width, then any of: k5 (kernel), s2 (stride), dN (dilation), up (nearest x2 before it).
_DILATED = "192 d2, 192 d4, 192 d8, 192 d16"
_DECODER = "192, 192, 96 up, 96, 48 up, 24"
COARSE = f"48 k5, 96 s2, 96, 192 s2, 192, 192, {_DILATED}, {_DECODER}"
DILATED_BRANCH = f"48 k5, 48 s2, 96, 96 s2, 192, 192, {_DILATED}"
ATTENTION_BRANCH = "48 k5, 48 s2, 96, 192 s2, 192, 192"


class GatedConv(nn.Module):
    """Eq. 1-3. The feature and the gate convolution run as one of twice the width."""

    def __init__(self, inputs: int, layer: str, activation: nn.Module) -> None:
        super().__init__()
        width, *flags = layer.split()
        options = {"k": 3, "s": 1, "d": 1} | {flag[0]: int(flag[1:]) for flag in flags if flag != "up"}
        kernel, stride, dilation = options.values()
        self.width, self.up, self.activation = int(width), "up" in flags, activation
        self.conv = nn.Conv2d(inputs, 2 * self.width, kernel, stride, dilation * (kernel // 2), dilation)
        # With no normalisation, and gates that halve the signal, the default initialisation would let it die out.
        gain = {nn.ELU: 2.0, nn.ReLU: 2.5}.get(type(activation), 0.5)
        std = (inputs * kernel**2) ** -0.5
        nn.init.normal_(self.conv.weight[: self.width], std=gain * std)
        nn.init.normal_(self.conv.weight[self.width :], std=0.5 * std)

    def forward(self, x: Tensor) -> Tensor:
        feature, gate = self.conv(F.interpolate(x, scale_factor=2.0) if self.up else x).chunk(2, dim=1)
        return self.activation(feature) * gate.sigmoid()


def _stack(inputs: int, layers: str, activation: str, to_picture: bool = False) -> nn.Sequential:
    stack = nn.Sequential()
    for layer in layers.split(", "):
        stack.append(conv := GatedConv(inputs, layer, nn.ELU() if activation == "elu" else nn.ReLU()))
        inputs = conv.width
    return stack.extend(nn.Sequential(GatedConv(inputs, "3", nn.Identity()), nn.Tanh())) if to_picture else stack


def _with_neighbours(x: Tensor) -> Tensor:
    """Each cell of N x h x w x K plus its four neighbours."""
    padded = F.pad(x, (0, 0, 1, 1, 1, 1))
    return x + padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]


def scap(scores: Tensor, on_line: Tensor, rounds: int) -> Tensor:
    """Eq. 12. Scores are N x h x w x keys; cells `on_line` (N x h x w x 1) neither give nor take."""
    free = 1 - on_line
    givers = _with_neighbours(free).clamp(min=1)
    for _ in range(rounds):
        scores = torch.where(on_line > 0, scores, _with_neighbours(scores * free) / givers)
    return scores


def sca(scored: Tensor, values: Tensor, mask: Tensor, sketch: Tensor, rounds: int) -> Tensor:
    """Eq. 10-11. Rebuilds `values` (F_p, at 1/4 size) from its intact patches, by similarity in `scored` (F_g)."""
    cells = scored[..., ::2, ::2]
    items, _, height, width = cells.shape
    patches = F.normalize(F.unfold(cells, 3, padding=1).float(), dim=1, eps=1e-4)
    scores = (patches.mT @ patches).float().view(items, height, width, -1)
    scores = scap(scores, F.max_pool2d(sketch, CELL_PX).permute(0, 2, 3, 1), rounds).flatten(1, 2)
    touches_hole = F.max_pool2d(F.max_pool2d(mask, CELL_PX), 3, 1, 1).flatten(2) > 0
    # With no intact patch at all, the second masking leaves zeros and not an average of holes.
    weights = (SOFTMAX_SCALE * scores).masked_fill(touches_hole, -1e4).softmax(dim=-1).masked_fill(touches_hole, 0)
    copied = F.unfold(values, 4, padding=1, stride=2) @ weights.mT
    return F.fold(copied, values.shape[-2:], 4, padding=1, stride=2) / 4  # four patches cover each cell


def _inputs(picture: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
    return torch.cat([picture * 2 - 1, mask, sketch * mask], dim=1).contiguous(memory_format=torch.channels_last)


class FineNetwork(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.dilated = _stack(5, DILATED_BRANCH, settings.activation)
        self.encoder = _stack(5, ATTENTION_BRANCH, settings.activation)
        self.attended = _stack(192, "192, 192", settings.activation)
        self.decoder = _stack(384, _DECODER, settings.activation, to_picture=True)

    def forward(self, coarse: Tensor, image: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
        pasted = _inputs(paste(coarse, image, mask), mask, sketch)
        f_p = self.encoder(pasted)
        f_g = self.encoder(_inputs(coarse, mask, sketch)) if self.settings.sca else f_p
        f_r = sca(f_g, f_p, mask, sketch * mask, self.settings.scap_rounds).contiguous(
            memory_format=torch.channels_last
        )
        return (self.decoder(torch.cat([self.dilated(pasted), self.attended(f_r)], dim=1)).float() + 1) / 2


class SCAnet(Inpainter):
    guide = "sketch"
    fine_is_trained: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.g1 = _stack(5, COARSE, settings.activation, to_picture=True)
        self.g2 = FineNetwork(settings)
        # Until G2's stage begins, its output is noise, and G1's is the model's best answer.
        self.register_buffer("fine_is_trained", torch.tensor(False))

    def coarse(self, image: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
        return (self.g1(_inputs(whiten_holes(image, mask), mask, sketch)).float() + 1) / 2

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        coarse = self.coarse(image, mask, guide)
        return self.g2(coarse, image, mask, guide) if self.fine_is_trained else coarse
