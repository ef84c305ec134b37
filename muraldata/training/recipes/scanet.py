"""SCAnet's two generators, trained in turn (Eq. 7 and 8). The paper gives no weights; these are DeepFill v2's."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.discriminators import sn_patch_gan
from muraldata.models.inpainter import paste
from muraldata.models.scanet import SCAnet
from muraldata.training import losses
from muraldata.training.batches import Batch
from muraldata.training.recipes.recipe import Recipe, Stage, Terms

POOLING_LAYERS = ("pool1", "pool2", "pool3")


class SCAnetRecipe(Recipe):
    model: SCAnet
    default_weights: ClassVar = {"l1": 10.0, "content": 10.0, "edge": 0.05, "adversarial": 1.0}
    default_budget = ("epochs", 40)
    rates = (1e-4, 1e-4)
    betas = (0.5, 0.999)

    def make_adversary(self) -> losses.Adversary:
        return losses.Adversary(sn_patch_gan(), hinge=True)

    def stages(self) -> list[Stage]:
        return [
            Stage("coarse", [self.model.g1], self._coarse, 0.5, 8),
            Stage("fine", [self.model.g2], self._fine, 0.5, 8),
        ]

    def enter(self, stage: Stage) -> None:
        super().enter(stage)
        self.model.fine_is_trained.fill_(stage.name == "fine")

    def _shared(self, name: str, output: Tensor, batch: Batch) -> Terms:
        terms = self.weighted(name, l1=lambda: F.l1_loss(output, batch.image))
        if adversary := self.adversary:
            fake, real = (
                torch.cat([2 * picture - 1, batch.mask, batch.guide * batch.mask], dim=1)
                for picture in (paste(output, batch.image, batch.mask), batch.image)
            )
            terms |= self.weighted(name, adversarial=lambda: adversary.generator_loss(fake))
            terms["discriminator"] = adversary.discriminator_loss(fake, real)
        return terms

    def _coarse(self, batch: Batch) -> Terms:
        output = self.model.coarse(batch.image, batch.mask, batch.guide)
        edge = self.weighted(
            "g1_", edge=lambda: losses.edge_loss(output, batch.edges * batch.mask, self.lines.canny_low)
        )
        return self._shared("g1_", output, batch) | edge

    def _fine(self, batch: Batch) -> Terms:
        coarse = self.model.coarse(batch.image, batch.mask, batch.guide).detach()
        output = self.model.g2(coarse, batch.image, batch.mask, batch.guide)
        terms = self._shared("g2_", output, batch)
        if vgg := self.vgg:
            features = (vgg(picture, POOLING_LAYERS) for picture in (output, batch.image))
            terms |= self.weighted(
                "g2_",
                content=lambda: (
                    losses.feature_distance(next(features), next(features), POOLING_LAYERS) / len(POOLING_LAYERS)
                ),
            )
        return terms
