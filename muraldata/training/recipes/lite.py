"""The compact restorer: the U-Net learns structure and colour from pixels, then the whole learns texture from VGG."""

from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.evaluation.perceptual import lpips_channel_weights
from muraldata.imaging.morphology import dilate
from muraldata.imaging.noise import fractal_noise
from muraldata.models.hole_errors import mean_in_holes, rms_in_holes
from muraldata.models.inpainter import paste
from muraldata.models.muon import muon_and_adam
from muraldata.models.networks.lite import Draft, Lite
from muraldata.training import rough_lines
from muraldata.training.batches import Batch
from muraldata.training.recipes.recipe import Losses, Recipe, Stage
from muraldata.training.registry import register_recipe

# The chance that nobody drew in a crop's holes, that a drawing is roughened, and that the mask falls short of a stain.
UNDRAWN, ROUGHENED, STAINED = 0.35, 0.55, 0.12
UNDRAWN_RIM_PX = 2
STAIN_OPACITIES, STAIN_WIDTHS_PX = (0.2, 0.9), (0.8, 2.5)
PLASTER_GREYS, SOOT_GREYS, PLASTER_CHANCE = (170, 255), (20, 120), 0.8

DRAFT_WEIGHT = 1.0
DETAIL_BOXES = 3  # 3 x 3 box filters in a row, which make a Gaussian of sigma 1.4
DETAIL_FLOOR = 1e-6
VGG_CROP_STRIDE_PX = 16
ENOUGH_HOLE_SHARE = 0.7
MIXER_LR_FACTOR, MAX_MIXER_LR = 20.0, 1e-2  # so small a network bears a higher rate


def _stained(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3).clip(max=len(mask))
    patchy = (0.7 + 0.4 * fractal_noise(rng, mask.shape, (16, 16))).clip(0, 1)
    near_rim = (1 - (distance - 1) / rng.uniform(*STAIN_WIDTHS_PX)).clip(0, 1) * ~mask
    opacity = rng.uniform(*STAIN_OPACITIES) * patchy * near_rim
    grey = rng.uniform(*PLASTER_GREYS if rng.random() < PLASTER_CHANCE else SOOT_GREYS)
    return np.rint(image + opacity[..., None] * (grey - image)).astype(np.uint8)


def _pixel_loss(output: Tensor, batch: Batch) -> Tensor:
    """The root of the squared error follows PSNR. The absolute error keeps drawn regions from turning grey."""
    error = output - batch.image
    rms = rms_in_holes(error, batch.holes)  # (N,)
    absolute = mean_in_holes(error.abs(), batch.holes)
    is_drawn = (batch.guide * batch.holes).amax(dim=(1, 2, 3)) > 0
    return torch.where(is_drawn, (rms + absolute) / 2, rms).mean()


def _line_loss(draft: Draft, batch: Batch) -> Tensor:
    missed = F.binary_cross_entropy_with_logits(draft.line_logits, batch.edges, reduction="none")
    return mean_in_holes(missed, batch.holes).mean()


def _detail_loss(output: Tensor, batch: Batch) -> Tensor:
    """How far the usual strength of the fine detail is from the original's, as a logarithm."""

    def log_strength(picture: Tensor) -> Tensor:
        blurred = F.pad(picture.float(), (DETAIL_BOXES,) * 4, "reflect")
        for _ in range(DETAIL_BOXES):
            blurred = F.avg_pool2d(blurred, 3, stride=1)
        return mean_in_holes(((picture - blurred).square() + DETAIL_FLOOR).log() / 2, batch.holes)

    return (log_strength(output) - log_strength(batch.image)).abs().mean()


def _most_damaged_crops(pictures: Tensor, mask: Tensor, side_px: int) -> Tensor:
    side = min(side_px, *mask.shape[2:])
    shares = F.avg_pool2d(mask, side, VGG_CROP_STRIDE_PX).clamp(max=ENOUGH_HOLE_SHARE)
    crops = []
    for picture, place in zip(pictures, shares.flatten(1).argmax(dim=1).tolist(), strict=True):
        top, left = (VGG_CROP_STRIDE_PX * index for index in divmod(place, shares.shape[3]))
        crops.append(picture[:, top : top + side, left : left + side])
    return torch.stack(crops)


@register_recipe("lite")
class LiteRecipe(Recipe):
    model: Lite
    learning_rate = 2e-3
    fine_tuning_rate = 1e-4  # at five times this, the bundled model forgets what it knows of other murals
    ema_decay = 0.995
    loss_weights: ClassVar = {"l1": 1.0, "lines": 0.04, "content": 0.4, "detail": 0.04}
    vgg_crop_px = 64  # VGG costs ten times the model, so it sees a part of each sample

    def stages(self) -> list[Stage]:
        pixels = Stage("pixels", self.model, self._pixel_losses, share=0.75)
        texture = Stage("texture", self.model, self._texture_losses, share=0.25)
        return [pixels] if self.settings.perceptual == "none" else [pixels, texture]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        unet = nn.ModuleList(part for part in self.model.children() if part is not self.model.texture)
        optimizers = muon_and_adam(unet, self.learning_rate)
        if self.model.texture is not None:
            optimizers += muon_and_adam(self.model.texture, min(MIXER_LR_FACTOR * self.learning_rate, MAX_MIXER_LR))
        return optimizers

    @staticmethod
    def roughen(
        rng: np.random.Generator, image: np.ndarray, lines: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        guide = lines
        if rng.random() < UNDRAWN:
            guide = lines & ~dilate(mask, UNDRAWN_RIM_PX)
        elif rng.random() < ROUGHENED:
            guide = rough_lines.roughen(rng, lines, mask)[0]
        if rng.random() < STAINED:
            image = _stained(rng, image, mask)
        return image, guide, lines

    def _pixel_losses(self, batch: Batch) -> Losses:
        draft = self.model.draft(batch.image, batch.mask, batch.guide)
        return self.weighted(l1=lambda: _pixel_loss(draft.picture, batch), lines=lambda: _line_loss(draft, batch))

    def _lpips(self, output: Tensor, batch: Batch) -> Tensor:
        assert self.vgg is not None
        layers = [self.vgg.block_end(block) for block in range(1, 6)]
        ours = self.vgg(_most_damaged_crops(output, batch.holes, self.vgg_crop_px), layers)
        theirs = self.vgg(_most_damaged_crops(batch.image, batch.holes, self.vgg_crop_px), layers)
        distances = []
        for layer, weights in zip(layers, lpips_channel_weights(), strict=True):
            difference = F.normalize(ours[layer].float(), eps=1e-3) - F.normalize(theirs[layer].float(), eps=1e-3)
            distances.append(difference.square().mean(dim=(0, 2, 3)).dot(weights.to(output.device)))
        return torch.stack(distances).sum()

    def _texture_losses(self, batch: Batch) -> Losses:
        """The draft is still held to the pixels, so that the U-Net invents no pattern of its own to please VGG."""
        draft = self.model.draft(batch.image, batch.mask, batch.guide)
        output = paste(self.model.textured(draft, batch.image, batch.mask, batch.guide), batch.image, batch.mask)
        output = batch.keep_valid(output)
        return self.weighted(
            l1=lambda: _pixel_loss(output, batch) + DRAFT_WEIGHT * _pixel_loss(draft.picture, batch),
            lines=lambda: _line_loss(draft, batch),
            content=lambda: self._lpips(output, batch),
            detail=lambda: _detail_loss(output, batch),
        )
