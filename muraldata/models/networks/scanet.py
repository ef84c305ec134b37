"""SCAnet (Cao et al., PLOS ONE 2024): a gated coarse network, then a fine one with sketch-aware attention."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.settings import Settings, setting
from muraldata.models.inpainter import Inpainter, cat_channels, paste, whiten_holes
from muraldata.models.registry import register_model

CELL_PX = 8  # attention works at 1/8 size
EXCLUDED_SCORE = -1e4  # finite in float16

ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU, "none": nn.Identity}
# With no normalisation, and gates that halve the signal, the default initialisation would let it die out.
FEATURE_INIT_GAINS = {"elu": 2.0, "relu": 2.5, "none": 0.5}
GATE_INIT_GAIN = 0.5


@dataclass(frozen=True, kw_only=True)
class SCAnetConfig(Settings):
    sca: bool = setting(True, "Score patches on the raw coarse result; off is plain contextual attention.")
    scap_rounds: int = setting(2, "Rounds of spreading attention within outlines; 0 is off.", low=0, high=64)
    activation: str = setting("elu", "Activation of the gated convolutions.", choices=("elu", "relu"))
    softmax_scale: float = setting(10.0, "Sharpness of the attention, as in DeepFill v2.", low=0)
    sketch_sampling: str = setting(
        "bilinear", "How SCAP shrinks the sketch. The paper's is bilinear.", choices=("bilinear", "max")
    )


class GatedConv(nn.Module):
    """Eq. 1-3. The feature and the gate convolution run as one of twice the width."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        activation: str,
        *,
        kernel_size: int = 3,
        stride: int = 1,
        dilation: int = 1,
        upsample: bool = False,
    ) -> None:
        super().__init__()
        self.upsample = upsample
        self.activation = ACTIVATIONS[activation]()
        padding = dilation * (kernel_size // 2)
        self.conv = nn.Conv2d(in_channels, 2 * out_channels, kernel_size, stride, padding, dilation)
        std = (in_channels * kernel_size**2) ** -0.5
        nn.init.normal_(self.conv.weight[:out_channels], std=FEATURE_INIT_GAINS[activation] * std)
        nn.init.normal_(self.conv.weight[out_channels:], std=GATE_INIT_GAIN * std)

    def forward(self, x: Tensor) -> Tensor:
        if self.upsample:
            x = F.interpolate(x, scale_factor=2.0)
        feature, gate = self.conv(x).chunk(2, dim=1)
        return self.activation(feature) * gate.sigmoid()


def _dilated_layers(activation: str) -> list[nn.Module]:
    return [GatedConv(192, 192, activation, dilation=dilation) for dilation in (2, 4, 8, 16)]


def _decoder_layers(in_channels: int, activation: str) -> list[nn.Module]:
    """From (N, in_channels, H/4, W/4) to (N, 3, H, W) in -1 to 1."""
    return [
        GatedConv(in_channels, 192, activation),
        GatedConv(192, 192, activation),
        GatedConv(192, 96, activation, upsample=True),
        GatedConv(96, 96, activation),
        GatedConv(96, 48, activation, upsample=True),
        GatedConv(48, 24, activation),
        GatedConv(24, 3, "none"),
        nn.Tanh(),
    ]


def _network_input(picture: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
    """(N, 5, H, W): the picture in -1 to 1, the mask, and the sketch inside the holes."""
    return cat_channels(picture * 2 - 1, mask, sketch * mask)


def _to_unit_range(output: Tensor) -> Tensor:
    return (output.float() + 1) / 2


def _cross_sum(x: Tensor) -> Tensor:
    """Each cell of (N, h, w, K) plus its four neighbours."""
    padded = F.pad(x, (0, 0, 1, 1, 1, 1))
    return x + padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]


def line_cells(sketch: Tensor, sampling: str) -> Tensor:
    """The sketch (N, 1, H, W) at the size of the attention map, (N, h, w, 1). As in Eq. 12, it holds only 0 and 1."""
    if sampling == "bilinear":
        cells = F.interpolate(sketch, scale_factor=1 / CELL_PX, mode="bilinear")
    else:
        cells = F.max_pool2d(sketch, CELL_PX)
    return (cells > 0).float().permute(0, 2, 3, 1)


def scap(scores: Tensor, on_line: Tensor, rounds: int) -> Tensor:
    """Eq. 12. Scores are (N, h, w, keys). Cells `on_line`, which is (N, h, w, 1), neither give nor take."""
    free = 1 - on_line
    givers = _cross_sum(free).clamp(min=1)
    for _ in range(rounds):
        pooled = _cross_sum(scores * free) / givers
        scores = torch.where(on_line > 0, scores, pooled)
    return scores


def sca(f_g: Tensor, f_p: Tensor, mask: Tensor, sketch: Tensor, config: SCAnetConfig) -> Tensor:
    """Eq. 10-11. Rebuilds F_p from its intact patches, by their similarity in F_g. Both are (N, C, H/4, W/4)."""
    cells = f_g[..., ::2, ::2]  # (N, C, h, w)
    batch_size, _, height, width = cells.shape
    patches = F.normalize(F.unfold(cells, 3, padding=1).float(), dim=1, eps=1e-4)  # (N, 9C, hw)
    scores = (patches.mT @ patches).float().view(batch_size, height, width, -1)
    scores = scap(scores, line_cells(sketch, config.sketch_sampling), config.scap_rounds)
    scores = config.softmax_scale * scores.flatten(1, 2)  # (N, queries, keys)

    hole_cells = F.max_pool2d(mask, CELL_PX)
    touches_hole = F.max_pool2d(hole_cells, 3, stride=1, padding=1).flatten(2) > 0  # (N, 1, keys)
    weights = scores.masked_fill(touches_hole, EXCLUDED_SCORE).softmax(dim=-1)
    weights = weights.masked_fill(touches_hole, 0)  # with no intact patch at all, zeros and not an average of holes

    copied = F.unfold(f_p, 4, padding=1, stride=2) @ weights.mT  # (N, 16C, queries)
    return F.fold(copied, f_p.shape[-2:], 4, padding=1, stride=2) / 4  # four patches cover each cell


class _Chain(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        """`compile` starts no graph in PyTorch's own `forward`, and would make one for each layer."""
        for layer in self:
            input = layer(input)
        return input


def coarse_network(activation: str) -> nn.Sequential:
    """G1."""
    return _Chain(
        GatedConv(5, 48, activation, kernel_size=5),
        GatedConv(48, 96, activation, stride=2),
        GatedConv(96, 96, activation),
        GatedConv(96, 192, activation, stride=2),
        GatedConv(192, 192, activation),
        GatedConv(192, 192, activation),
        *_dilated_layers(activation),
        *_decoder_layers(192, activation),
    )


class FineNetwork(nn.Module):
    """G2: a dilated branch and an attention branch, joined in one decoder."""

    def __init__(self, config: SCAnetConfig) -> None:
        super().__init__()
        self.config = config
        activation = config.activation
        self.dilated = nn.Sequential(
            GatedConv(5, 48, activation, kernel_size=5),
            GatedConv(48, 48, activation, stride=2),
            GatedConv(48, 96, activation),
            GatedConv(96, 96, activation, stride=2),
            GatedConv(96, 192, activation),
            GatedConv(192, 192, activation),
            *_dilated_layers(activation),
        )
        self.encoder = nn.Sequential(
            GatedConv(5, 48, activation, kernel_size=5),
            GatedConv(48, 48, activation, stride=2),
            GatedConv(48, 96, activation),
            GatedConv(96, 192, activation, stride=2),
            GatedConv(192, 192, activation),
            GatedConv(192, 192, activation),
        )
        self.attended = nn.Sequential(GatedConv(192, 192, activation), GatedConv(192, 192, activation))
        self.decoder = nn.Sequential(*_decoder_layers(384, activation))

    def forward(self, coarse: Tensor, image: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
        pasted = _network_input(paste(coarse, image, mask), mask, sketch)
        f_p = self.encoder(pasted)  # (N, 192, H/4, W/4)
        f_g = self.encoder(_network_input(coarse, mask, sketch)) if self.config.sca else f_p
        f_r = sca(f_g, f_p, mask, sketch * mask, self.config).contiguous(memory_format=torch.channels_last)
        branches = torch.cat([self.dilated(pasted), self.attended(f_r)], dim=1)
        return _to_unit_range(self.decoder(branches))


@register_model("scanet", config=SCAnetConfig)
class SCAnet(Inpainter):
    guide = "sketch"
    fine_is_trained: Tensor

    def __init__(self, config: SCAnetConfig) -> None:
        super().__init__()
        self.g1 = coarse_network(config.activation)
        self.g2 = FineNetwork(config)
        # Until G2's stage begins, its output is noise, and G1's is the model's best answer.
        self.register_buffer("fine_is_trained", torch.tensor(False))

    def coarse(self, image: Tensor, mask: Tensor, sketch: Tensor) -> Tensor:
        """G1's whole picture, in 0-1."""
        return _to_unit_range(self.g1(_network_input(whiten_holes(image, mask), mask, sketch)))

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        coarse = self.coarse(image, mask, guide)
        if not self.fine_is_trained:
            return coarse
        return self.g2(coarse, image, mask, guide)
