"""MuralNet's two stages (section 3.4). VGG runs once on the target and once on each output, for all terms."""

import functools
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from muraldata.models.discriminators import patch_gan
from muraldata.models.muralnet import MuralNet
from muraldata.training import losses
from muraldata.training.batches import Batch
from muraldata.training.recipes.recipe import Recipe, Stage, Terms

CONTENT_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
HISTOGRAM_LAYER = "relu4_1"


@dataclass(frozen=True)
class Target:
    features: losses.Features
    grams: losses.Features
    ranked: list[Tensor]  # empty in a stage with no histogram loss


class MuralNetRecipe(Recipe):
    model: MuralNet
    default_weights: ClassVar = {"l1": 1.0, "content": 0.1, "style": 250.0, "histogram": 0.0005, "adversarial": 0.1}
    default_budget = ("epochs", 16)
    rates = (1e-4, 1e-5)
    betas = (0.0, 0.9)

    def make_adversary(self) -> losses.Adversary:
        return losses.Adversary(patch_gan(), hinge=False)

    def stages(self) -> list[Stage]:
        first = Stage("structure", [self.model.srn], functools.partial(self._terms, second=False), 0.5, 32)
        second = Stage("colour", [self.model], functools.partial(self._terms, second=True), 0.5, 8)
        return [second] if self.settings.one_stage else [first, second]

    @property
    def style_layers(self) -> tuple[str, ...]:
        return ("relu2_2", self.vgg.block_end(3), self.vgg.block_end(4), "relu5_2") if self.vgg else ()

    def _features(self, picture: Tensor) -> losses.Features:
        return self.vgg(picture, CONTENT_LAYERS + self.style_layers) if self.vgg else {}

    def _grams(self, features: losses.Features) -> losses.Features:
        return {layer: losses.gram(features[layer]) for layer in self.style_layers}

    def _histogram_inputs(self, picture: Tensor, features: losses.Features) -> list[Tensor]:
        return [255 * picture, features[HISTOGRAM_LAYER]] if self.vgg else [255 * picture]

    def _judge(self, name: str, output: Tensor, batch: Batch, target: Target) -> Terms:
        features = self._features(output)
        terms = self.weighted(name, l1=lambda: losses.l1_by_hole_share(output, batch.image, batch.mask))
        if self.vgg:
            terms |= self.weighted(
                name,
                content=lambda: losses.feature_distance(features, target.features, CONTENT_LAYERS),
                style=lambda: losses.feature_distance(self._grams(features), target.grams, self.style_layers),
            )
        if target.ranked:
            distances = map(losses.histogram_distance, self._histogram_inputs(output, features), target.ranked)
            terms |= self.weighted(name, histogram=lambda: sum(distances, output.new_zeros(())))
        if adversary := self.adversary:
            terms |= self.weighted(name, adversarial=lambda: adversary.generator_loss(output))
        return terms

    def _terms(self, batch: Batch, second: bool) -> Terms:
        features = self._features(batch.image)
        matched = self._histogram_inputs(batch.image, features) if second and self.weights["histogram"] else []
        target = Target(features, self._grams(features), [losses.ranked(values) for values in matched])
        output = self.model.structure(batch.image, batch.mask, batch.guide)
        terms = self._judge("srn_", output, batch, target)
        if second and self.model.ccn:  # equal to the target outside the holes, so only the holes are charged
            output = self.model.corrected(output.detach(), batch.image, batch.mask)
            terms |= self._judge("ccn_", output, batch, target)
        if self.adversary:
            terms["discriminator"] = self.adversary.discriminator_loss(output, batch.image)
        return terms
