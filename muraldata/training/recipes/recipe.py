"""What a model tells the training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.devices import channels_last
from muraldata.lines.settings import LineSettings
from muraldata.models.inpainter import Inpainter, PlainModel, paste
from muraldata.models.vgg import VGG
from muraldata.training import rough_lines
from muraldata.training.batches import Batch
from muraldata.training.losses import Adversary
from muraldata.training.settings import TrainSettings

Losses = dict[str, Tensor]  # weighted, so that the loss is their sum

WARMUP_STEPS = 30
DECAY_SHARE = 0.7  # of the budget, over which the learning rate falls at the end
FINAL_LR_SHARE = 0.02


@dataclass(frozen=True)
class Stage:
    name: str
    trains: nn.Module  # besides the discriminator
    losses: Callable[[Batch], Losses]
    share: float = 1.0  # of the run's budget
    batch_size: int = 32  # on a GPU


class Recipe(nn.Module):
    """How a model is trained. As it stands: one stage of L1 in the holes, Adam, warm-up and decay, and an EMA.

    Subclass it, override what should differ, and decorate the class with `register_recipe`. See docs/own-model.md.

    Attributes:
        learning_rate: `--learning-rate` replaces it, as `--discriminator-rate` does the next.
        discriminator_rate: The learning rate of what `make_adversary` returns.
        fine_tuning_rate: The default learning rate with `--init-from`, if it is another.
        betas: Adam's.
        loss_weights: For `weighted`. `--l1-weight` and the like are accepted for the names that it has.
        vgg_losses: Those of them that use `self.vgg`, which is loaded only if one has a weight.
        default_budget: "steps", "minutes" or "epochs", and how many.
        cpu_batch_size: The batch size on a CPU. That on a GPU is the stage's.
        crop: The side of the training crops. None trains on whole samples.
        ema_decay: Of the moving average of the weights, which is what is validated and saved. 0 turns it off.
        can_skip_stages: Whether `--one-stage` may train with the last stage alone.
    """

    learning_rate: float = 1e-3
    discriminator_rate: float = 1e-4
    fine_tuning_rate: ClassVar[float | None] = None
    betas: ClassVar[tuple[float, float]] = (0.9, 0.99)
    loss_weights: ClassVar[dict[str, float]] = {}
    vgg_losses: ClassVar[tuple[str, ...]] = ("content", "style")
    default_budget: ClassVar[tuple[str, float]] = ("minutes", 10)
    cpu_batch_size: ClassVar[int] = 8
    crop: ClassVar[int | None] = 128
    ema_decay: ClassVar[float] = 0.99
    can_skip_stages: ClassVar[bool] = True

    def __init__(self, model: Inpainter, settings: TrainSettings, lines: LineSettings) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.lines = lines
        self.weights = self.loss_weights | settings.loss_weights()
        if settings.learning_rate is not None:
            self.learning_rate = settings.learning_rate
        elif settings.init_from and self.fine_tuning_rate:
            self.learning_rate = self.fine_tuning_rate
        if settings.discriminator_rate is not None:
            self.discriminator_rate = settings.discriminator_rate
        self.vgg: VGG | None = None  # loaded for it, if it `needs_vgg`
        self.adversary = self.make_adversary() if self.weights.get("adversarial") else None
        self._frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}

    def losses(self, batch: Batch) -> Losses:
        """Named scalars whose sum is the loss. Each is logged."""
        return {"l1": F.l1_loss(self.inpaint(batch), batch.image) / batch.hole_share}

    def stages(self) -> list[Stage]:
        return [Stage("main", self.model, self.losses)]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        groups: list[dict[str, Any]] = [{"params": list(self.model.parameters()), "lr": self.learning_rate}]
        if self.adversary is not None:
            groups.append({"params": list(self.adversary.parameters()), "lr": self.discriminator_rate})
        fused = all(parameter.is_floating_point() for parameter in self.model.parameters())  # it takes no complex ones
        return [torch.optim.Adam(groups, betas=self.betas, fused=fused)]

    def lr_schedule(self, progress: float, step: int) -> float:
        """The factor on the learning rates, when `progress` (0 to 1) of the whole budget is spent."""
        warmup = (step + 1) / WARMUP_STEPS
        decay = FINAL_LR_SHARE + (1 - progress) / DECAY_SHARE
        return min(1, warmup, decay)

    @staticmethod
    def roughen(
        rng: np.random.Generator, image: np.ndarray, lines: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `--rough-lines` does to a crop. Returns the batch's `image`, `guide` and `edges`."""
        return image, *rough_lines.roughen(rng, lines, mask)

    def make_adversary(self) -> Adversary:
        """Called if the loss "adversarial" has a weight."""
        raise NotImplementedError("a recipe with an adversarial weight needs make_adversary")

    def inpaint(self, batch: Batch) -> Tensor:
        """The model's fill, not clamped, with the known pixels pasted back and the damage left out. (N, 3, H, W)."""
        fill = self.model.predict(batch.image, batch.mask, batch.guide)
        return batch.keep_valid(paste(fill, batch.image, batch.mask))

    def weighted(self, prefix: str = "", **losses: Callable[[], Tensor]) -> Losses:
        """Each named loss times its weight. A loss whose weight is 0 is not computed."""
        return {prefix + name: self.weights[name] * loss() for name, loss in losses.items() if self.weights[name]}

    @property
    def needs_vgg(self) -> bool:
        return self.settings.perceptual != "none" and any(self.weights.get(name) for name in self.vgg_losses)

    def stages_to_run(self) -> list[Stage]:
        return self.stages()[-1:] if self.settings.one_stage else self.stages()

    def start_stage(self, stage: Stage) -> None:
        """Freeze all of the model but what `stage` trains. What the model itself froze stays frozen."""
        trained = set(stage.trains.parameters())
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(parameter in trained and name not in self._frozen)

    def to_device(self, device: torch.device) -> None:
        self.to(device)
        self.model.to_device(device)
        for module in (self.vgg, self.adversary):
            if module is not None:
                channels_last(module, device)

    def forward(self, stage: Stage, batch: Batch) -> Losses:
        if not isinstance(self.model, PlainModel):
            return stage.losses(batch)

        # A user's recipe may call its network without `inpaint`, and must not learn the damage then either.
        def keep_valid(network: nn.Module, inputs: Any, output: Any) -> Any:
            is_picture = isinstance(output, Tensor) and output.shape == batch.image.shape
            return batch.keep_valid(output) if is_picture else output

        with self.model.network.register_forward_hook(keep_valid):
            return stage.losses(batch)
