"""MuralNet's two stages (section 3.4). VGG runs once on the target and once on each output, for all losses."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.discriminators import patch_gan
from muraldata.models.networks.muralnet import MuralNet
from muraldata.training.batches import Batch
from muraldata.training.losses import Adversary, Features, feature_distance, gram, histogram_distance, sort_channels
from muraldata.training.recipes.recipe import Losses, Recipe, Stage
from muraldata.training.registry import register_recipe

CONTENT_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
HISTOGRAM_LAYER = "relu4_1"


@dataclass(frozen=True)
class Target:
    """What the losses need of the intact picture."""

    features: Features
    grams: Features
    histograms: list[Tensor]  # empty in a stage with no histogram loss


@register_recipe("muralnet")
class MuralNetRecipe(Recipe):
    model: MuralNet
    learning_rate = 1e-4
    discriminator_rate = 1e-5
    betas = (0.0, 0.9)
    loss_weights: ClassVar = {"l1": 1.0, "content": 0.1, "style": 250.0, "histogram": 0.0005, "adversarial": 0.1}
    vgg_losses = ("content", "style", "histogram")
    default_budget = ("epochs", 16)
    cpu_batch_size = 4
    crop = None
    ema_decay = 0.99  # the paper has none, but Adam without momentum makes the weights swing from step to step

    def make_adversary(self) -> Adversary:
        return Adversary(patch_gan(), hinge=False)

    def stages(self) -> list[Stage]:
        return [
            Stage("structure", self.model.srn, self._structure_losses, share=0.5, batch_size=32),
            Stage("colour", self.model, self._colour_losses, share=0.5, batch_size=8),
        ]

    def lr_schedule(self, progress: float, step: int) -> float:
        return 1.0

    @property
    def style_layers(self) -> tuple[str, ...]:
        if self.vgg is None:
            return ()
        return ("relu2_2", self.vgg.block_end(3), self.vgg.block_end(4), "relu5_2")

    def _features(self, picture: Tensor) -> Features:
        return self.vgg(picture, CONTENT_LAYERS + self.style_layers) if self.vgg else {}

    def _grams(self, features: Features) -> Features:
        return {layer: gram(features[layer]) for layer in self.style_layers}

    def _histogram_inputs(self, picture: Tensor, features: Features) -> list[Tensor]:
        return [255 * picture, features[HISTOGRAM_LAYER]] if self.vgg else [255 * picture]

    def _target(self, image: Tensor, with_histograms: bool) -> Target:
        features = self._features(image)
        inputs = self._histogram_inputs(image, features) if with_histograms else []
        return Target(features, self._grams(features), [sort_channels(values) for values in inputs])

    def _histogram_loss(self, output: Tensor, features: Features, target: Target) -> Tensor:
        distances = map(histogram_distance, self._histogram_inputs(output, features), target.histograms)
        return torch.stack(list(distances)).sum()

    def _generator_losses(self, prefix: str, output: Tensor, batch: Batch, target: Target) -> Losses:
        output = batch.keep_valid(output)
        features = self._features(output)
        # Eq. 7, divided by the hole share as in the authors' code.
        losses = self.weighted(prefix, l1=lambda: F.l1_loss(output, batch.image) / batch.hole_share)
        if self.vgg:
            losses |= self.weighted(
                prefix,
                content=lambda: feature_distance(features, target.features, CONTENT_LAYERS),
                style=lambda: feature_distance(self._grams(features), target.grams, self.style_layers),
            )
        if target.histograms:
            losses |= self.weighted(prefix, histogram=lambda: self._histogram_loss(output, features, target))
        if adversary := self.adversary:
            losses |= self.weighted(prefix, adversarial=lambda: adversary.generator_loss(output))
        return losses

    def _discriminator_losses(self, output: Tensor, batch: Batch) -> Losses:
        if self.adversary is None:
            return {}
        return {"discriminator": self.adversary.discriminator_loss(batch.keep_valid(output), batch.image)}

    def _structure_losses(self, batch: Batch) -> Losses:
        target = self._target(batch.image, with_histograms=False)
        output = self.model.structure(batch.image, batch.mask, batch.guide)
        return self._generator_losses("srn_", output, batch, target) | self._discriminator_losses(output, batch)

    def _colour_losses(self, batch: Batch) -> Losses:
        target = self._target(batch.image, with_histograms=self.weights["histogram"] > 0)
        output = self.model.structure(batch.image, batch.mask, batch.guide)
        losses = self._generator_losses("srn_", output, batch, target)
        if self.model.ccn is not None:  # its output equals the target outside the holes, so only they are charged
            output = self.model.corrected(output.detach(), batch.image, batch.mask)
            losses |= self._generator_losses("ccn_", output, batch, target)
        return losses | self._discriminator_losses(output, batch)
