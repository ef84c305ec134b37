"""SCAnet's two generators, trained in turn (Eq. 7 and 8). The paper gives no weights; these are DeepFill v2's."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.discriminators import sn_patch_gan
from muraldata.models.inpainter import paste
from muraldata.models.networks.scanet import SCAnet
from muraldata.training.batches import Batch
from muraldata.training.losses import Adversary, edge_loss, feature_distance
from muraldata.training.recipes.recipe import Losses, Recipe, Stage
from muraldata.training.registry import register_recipe

POOLING_LAYERS = ("pool1", "pool2", "pool3")


def _discriminator_input(picture: Tensor, batch: Batch) -> Tensor:
    return torch.cat([2 * picture - 1, batch.mask, batch.guide * batch.mask], dim=1)  # (N, 5, H, W)


@register_recipe("scanet")
class SCAnetRecipe(Recipe):
    model: SCAnet
    learning_rate = 1e-4
    discriminator_rate = 1e-4
    betas = (0.5, 0.999)
    loss_weights: ClassVar = {"l1": 10.0, "content": 10.0, "edge": 0.05, "adversarial": 1.0}
    default_budget = ("epochs", 40)
    cpu_batch_size = 4
    crop = None
    ema_decay = 0
    can_skip_stages = False  # the second stage does not train G1

    def make_adversary(self) -> Adversary:
        return Adversary(sn_patch_gan(), hinge=True)

    def stages(self) -> list[Stage]:
        return [
            Stage("coarse", self.model.g1, self._coarse_losses, share=0.5, batch_size=8),
            Stage("fine", self.model.g2, self._fine_losses, share=0.5, batch_size=8),
        ]

    def lr_schedule(self, progress: float, step: int) -> float:
        return 1.0

    def start_stage(self, stage: Stage) -> None:
        super().start_stage(stage)
        self.model.fine_is_trained.fill_(stage.name == "fine")

    def _l1_and_adversarial(self, prefix: str, output: Tensor, batch: Batch) -> Losses:
        losses = self.weighted(prefix, l1=lambda: F.l1_loss(output, batch.image))
        if adversary := self.adversary:
            fake = _discriminator_input(paste(output, batch.image, batch.mask), batch)
            real = _discriminator_input(batch.image, batch)
            losses |= self.weighted(prefix, adversarial=lambda: adversary.generator_loss(fake))
            losses["discriminator"] = adversary.discriminator_loss(fake, real)
        return losses

    def _edge_loss(self, output: Tensor, batch: Batch) -> Tensor:
        return edge_loss(output, batch.edges * batch.mask, batch.hole_edge_share, self.lines.canny_low)

    def _content_loss(self, output: Tensor, batch: Batch) -> Tensor:
        assert self.vgg is not None
        output_features = self.vgg(output, POOLING_LAYERS)
        target_features = self.vgg(batch.image, POOLING_LAYERS)
        return feature_distance(output_features, target_features, POOLING_LAYERS) / len(POOLING_LAYERS)

    def _coarse_losses(self, batch: Batch) -> Losses:
        output = batch.keep_valid(self.model.coarse(batch.image, batch.mask, batch.guide))
        losses = self._l1_and_adversarial("g1_", output, batch)
        return losses | self.weighted("g1_", edge=lambda: self._edge_loss(output, batch))

    def _fine_losses(self, batch: Batch) -> Losses:
        coarse = self.model.coarse(batch.image, batch.mask, batch.guide).detach()
        output = batch.keep_valid(self.model.g2(coarse, batch.image, batch.mask, batch.guide))
        losses = self._l1_and_adversarial("g2_", output, batch)
        if self.vgg:
            losses |= self.weighted("g2_", content=lambda: self._content_loss(output, batch))
        return losses
