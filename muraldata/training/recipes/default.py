"""The recipe of a model that has none: pixel loss for most of the budget, then a perceptual finish for texture."""

import math
from typing import ClassVar

from torch import Tensor
from torch.nn import functional as F

from muraldata.training.batches import Batch
from muraldata.training.losses import cosine_distance
from muraldata.training.recipes.recipe import Losses, Recipe, Stage

SMOOTH_L1_BETA = 0.05
TEXTURE_LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3")
TEXTURE_EVERY = 2  # VGG costs ten times a small model, so it sees one sample in this many


class DefaultRecipe(Recipe):
    loss_weights: ClassVar = {"l1": 1.0, "content": 0.2}

    def stages(self) -> list[Stage]:
        pixels = Stage("pixels", self.model, self._pixel_losses, share=0.75)
        texture = Stage("texture", self.model, self._texture_losses, share=0.25)
        return [pixels] if self.settings.perceptual == "none" else [pixels, texture]

    def _l1(self, output: Tensor, batch: Batch) -> Tensor:
        return F.smooth_l1_loss(output, batch.image, beta=SMOOTH_L1_BETA) / batch.hole_share

    def _texture_distance(self, output: Tensor, batch: Batch) -> Tensor:
        """This part's share of the mean over every other sample of the whole batch."""
        assert self.vgg is not None
        chosen = slice(-batch.indices.start % TEXTURE_EVERY, None, TEXTURE_EVERY)
        share_of_part = len(batch.indices[chosen]) / len(batch)
        share_of_whole = math.ceil(batch.whole_size / TEXTURE_EVERY) / batch.whole_size
        if share_of_part == 0:
            return 0 * output.mean()
        output_features = self.vgg(output[chosen], TEXTURE_LAYERS)
        target_features = self.vgg(batch.image[chosen], TEXTURE_LAYERS)
        return cosine_distance(output_features, target_features) * share_of_part / share_of_whole

    def _pixel_losses(self, batch: Batch) -> Losses:
        output = self.inpaint(batch)
        return self.weighted(l1=lambda: self._l1(output, batch))

    def _texture_losses(self, batch: Batch) -> Losses:
        output = self.inpaint(batch)
        return self.weighted(l1=lambda: self._l1(output, batch), content=lambda: self._texture_distance(output, batch))
