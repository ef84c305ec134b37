"""The compact restorer: pixel loss for most of the budget, then a short perceptual finish for texture."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.inpainter import paste
from muraldata.training.batches import Batch
from muraldata.training.muon import muon_and_adam
from muraldata.training.recipes.recipe import Recipe, Stage, Terms

TEXTURE_LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3")
TEXTURE_SHARE = 2  # VGG costs ten times the model, so it sees one sample in this many


class LiteRecipe(Recipe):
    default_weights: ClassVar = {"l1": 1.0, "content": 0.2}
    default_budget = ("minutes", 10)
    rates = (2e-3, 0)
    cpu_batch_size = 8
    crop = 128
    averaging = 0.99

    def stages(self) -> list[Stage]:
        pixels = Stage("pixels", [self.model], lambda batch: self._terms(batch, texture=False), 0.75, 32)
        texture = Stage(
            "texture", [self.model], lambda batch: self._terms(batch, texture=True), 0.25, 32, trades_psnr=True
        )
        if self.vgg is None:
            return [pixels]
        return [texture] if self.settings.one_stage else [pixels, texture]

    def rate_factor(self, progress: float, step: int) -> float:
        return min(1, (step + 1) / 30, 0.02 + (1 - progress) / 0.7)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        rate = self.rates[0] if self.settings.learning_rate is None else self.settings.learning_rate
        return muon_and_adam(self.model, rate)

    def _texture_distance(self, output: Tensor, target: Tensor) -> Tensor:
        assert self.vgg is not None
        some = slice(max(1, len(output) // TEXTURE_SHARE))
        ours, theirs = (self.vgg(picture[some], TEXTURE_LAYERS).values() for picture in (output, target))
        return torch.stack(
            [1 - F.cosine_similarity(a.float(), b.float(), eps=1e-3).mean() for a, b in zip(ours, theirs, strict=True)]
        ).sum()

    def _terms(self, batch: Batch, texture: bool) -> Terms:
        output = paste(self.model.fill(batch.image, batch.mask, batch.guide), batch.image, batch.mask)
        hole_share = batch.mask.mean().clamp(min=0.01)
        terms = self.weighted("", l1=lambda: F.smooth_l1_loss(output, batch.image, beta=0.05) / hole_share)
        if texture:
            terms |= self.weighted("", content=lambda: self._texture_distance(output, batch.image))
        return terms
