"""What a model tells the loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from muraldata.base.errors import SettingError
from muraldata.lines.settings import LineSettings
from muraldata.models.inpainter import Inpainter
from muraldata.models.vgg import VGG
from muraldata.training.batches import Batch
from muraldata.training.losses import Adversary
from muraldata.training.settings import TrainSettings

Terms = dict[str, Tensor]  # weighted, so that the loss is their sum


@dataclass(frozen=True)
class Stage:
    name: str
    trains: list[nn.Module]  # besides the discriminator
    terms: Callable[[Batch], Terms]
    share: float  # of the run's budget
    batch_size: int  # on a GPU
    trades_psnr: bool = False  # for a better look, so that its best checkpoint replaces that of earlier stages


class Recipe(nn.Module):
    default_weights: ClassVar[dict[str, float]]
    default_budget: ClassVar[tuple[str, float]]
    rates: ClassVar[tuple[float, float]]  # generators, discriminator
    betas: ClassVar[tuple[float, float]]
    cpu_batch_size: ClassVar[int] = 4
    crop: ClassVar[int | None] = None
    averaging: ClassVar[float] = 0  # decay of the moving average of the weights that is validated and saved

    def __init__(self, model: Inpainter, settings: TrainSettings, lines: LineSettings, vgg: VGG | None) -> None:
        super().__init__()
        self.model, self.settings, self.lines, self.vgg = model, settings, lines, vgg
        given = {
            k.removesuffix("_weight"): v
            for k, v in settings.as_dict().items()
            if k.endswith("_weight") and v is not None
        }
        if foreign := sorted(set(given) - set(self.default_weights)):
            raise SettingError(f"{foreign[0]}_weight is not a setting of {settings.model}.")
        self.weights = self.default_weights | given
        self.adversary = self.make_adversary() if self.weights.get("adversarial") else None

    def make_adversary(self) -> Adversary:
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        raise NotImplementedError

    def enter(self, stage: Stage) -> None:
        self.requires_grad_(False)
        for module in (*stage.trains, self.adversary):
            if module is not None:
                module.requires_grad_(True)

    def rate_factor(self, progress: float, step: int) -> float:
        """Of the learning rate, when `progress` (0 to 1) of the whole budget is spent."""
        return 1.0

    def optimisers(self) -> list[torch.optim.Optimizer]:
        given = (self.settings.learning_rate, self.settings.discriminator_rate)
        groups = [
            {"params": list(module.parameters()), "lr": default if rate is None else rate}
            for module, rate, default in zip((self.model, self.adversary), given, self.rates, strict=True)
            if module is not None
        ]
        return [torch.optim.Adam(groups, betas=self.betas, fused=True)]

    def weighted(self, prefix: str, **losses: Callable[[], Tensor]) -> Terms:
        """Each named loss times its weight. A loss whose weight is 0 is not computed."""
        return {f"{prefix}{name}": self.weights[name] * loss() for name, loss in losses.items() if self.weights[name]}

    def forward(self, stage: Stage, batch: Batch) -> Terms:
        return stage.terms(batch)
