"""Train the bundled restorer: go on from a lite checkpoint, on many varied views of murals and other paintings.

    python pipelines/train_lite.py DATASET CHECKPOINT WORK muraldata/weights/lite.safetensors MORE_PICTURES...

DATASET comes from cpu-dataset.toml, and only its training sources are used. MORE_PICTURES are folders.
"""

import argparse
import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from lite_views import build_views, in_other_light
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

import muraldata
from muraldata.base.files import sha256_of
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.imaging.folders import list_pictures
from muraldata.models.checkpoints import Checkpoint, save_checkpoint
from muraldata.models.networks.lite import Lite, LiteConfig, Residual
from muraldata.models.registry import build_model, model_spec
from muraldata.training.batches import Batch, Stream
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.lite import LiteRecipe
from muraldata.training.recipes.recipe import Stage

CONFIG = {
    "widths": (48, 64, 96, 128),
    "style_width": 64,
    "hue_trust": 0.2,
    "palette_trust": 1.0,
    "grain_limit": 2.5,
    "mottling_rim_px": 28.0,
}
NORMALISED = "normalised-lite"
PIXEL_STAGE = {"steps": 3700, "batch_size": 24, "crop": 160, "learning_rate": 1.2e-3, "perceptual": "none"}
TEXTURE_STAGE = {
    "steps": 470,
    "batch_size": 12,
    "crop": 160,
    "learning_rate": 1.5e-4,
    "content_weight": 0.27,
    "one_stage": True,
}
IN_OTHER_LIGHT = 0.35  # the chance, for each sample
CALIBRATION_SAMPLES, CALIBRATION_PX = 24, 128
LEAST_LIVE_SHARE = 0.02  # a unit that fires less often than this is dead
FRESH_WEIGHT_STD = 0.03


def residual_blocks(model: nn.Module) -> list[Residual]:
    return [module for module in model.modules() if isinstance(module, Residual)]


@muraldata.register_model(NORMALISED, config=LiteConfig)
class NormalisedLite(Lite):
    """lite with BatchNorm before each block's ReLU. Without it, most deep units die in a long run."""

    def __init__(self, config: LiteConfig) -> None:
        super().__init__(config)
        for block in residual_blocks(self):
            block.first = nn.Sequential(block.first, nn.BatchNorm2d(block.first.out_channels))


@muraldata.register_recipe(NORMALISED)
class LongRecipe(LiteRecipe):
    vgg_crop_px = 96

    def start_stage(self, stage: Stage) -> None:
        """In the last stage BatchNorm keeps its statistics, so that the weights settle on those that are folded in."""
        super().start_stage(stage)
        for block in residual_blocks(self.model):
            block.train(stage.name == "pixels")

    @staticmethod
    def roughen(
        rng: np.random.Generator, image: np.ndarray, lines: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if rng.random() < IN_OTHER_LIGHT:
            image = in_other_light(rng, image)
        return LiteRecipe.roughen(rng, image, lines, mask)


def widened(start: Checkpoint) -> Lite:
    """A lite of CONFIG with the checkpoint's fills, since no new channel feeds an old one."""
    torch.manual_seed(0)
    model = build_model(model_spec("lite", **CONFIG))
    weights = model.state_dict()
    for name, old in start.part("model").items():
        weights[name][: len(old)] = 0
        weights[name][tuple(slice(side) for side in old.shape)] = old
    return model


@torch.no_grad()
def normalise(model: Lite, views: Path) -> None:
    """Add the BatchNorm layers. A live unit keeps its function, and a dead one starts afresh."""
    stream = Stream(Pairs(Manifest.load(views), "train"), "lines", CALIBRATION_PX, LiteRecipe.roughen, seed=0)
    samples = torch.stack([stream[position] for position in range(CALIBRATION_SAMPLES)])
    batch = Batch.unpack(samples, Ranks.alone(torch.device("cpu")))
    before_relu = {}
    with ExitStack() as hooks:
        for block in residual_blocks(model):
            hook = block.first.register_forward_hook(lambda conv, _, output: before_relu.update({conv: output.clone()}))
            hooks.enter_context(hook)
        model.draft(batch.image, batch.mask, batch.guide)
    for block in residual_blocks(model):
        values = before_relu[block.first].transpose(0, 1).flatten(1)  # (C, N H W)
        is_dead = (values > 0).float().mean(dim=1) < LEAST_LIVE_SHARE
        norm = nn.BatchNorm2d(len(values))
        norm.running_mean = values.mean(dim=1)
        norm.running_var = values.var(dim=1)
        norm.weight.copy_(torch.where(is_dead, 1, values.std(dim=1)))
        norm.bias.copy_(torch.where(is_dead, 0, values.mean(dim=1)))
        block.first.weight[is_dead] = FRESH_WEIGHT_STD * torch.randn_like(block.first.weight[is_dead])
        block.second.weight[:, is_dead] = 0
        block.first = nn.Sequential(block.first, norm)


def folded(last: Checkpoint) -> dict[str, torch.Tensor]:
    """The weights of a plain lite, with each BatchNorm folded into its convolution."""
    model = last.model(torch.device("cpu"))
    for block in residual_blocks(model):
        block.first = fuse_conv_bn_eval(*block.first)
    return model.state_dict()


def bundle(last: Checkpoint, start: Checkpoint, manifest: Manifest, more: list[Path], path: Path) -> None:
    """`evaluate` warns of a leak by the hashes of the photographs, so those replace the views' own."""
    seen = {*start.training["trained_on"], *(sha256_of(picture)[:12] for picture in more)}
    for name in manifest.names_in("train"):
        seen |= manifest.sources[name].identities
    training = last.training | {"trained_on": sorted(seen), "settings": {}}
    save_checkpoint(path, {"model": folded(last)}, model_spec("lite", **CONFIG), last.lines, training)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "checkpoint", "work", "weights"):
        parser.add_argument(name, type=Path)
    parser.add_argument("more_pictures", type=Path, nargs="*")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("muraldata").setLevel(logging.INFO)

    manifest = Manifest.load(arguments.dataset)
    more = [folder / file for folder in arguments.more_pictures for file in list_pictures(folder)]
    views = build_views([manifest.path("images", name) for name in manifest.names_in("train")] + more, arguments.work)
    start = Checkpoint.open(arguments.checkpoint)
    model = widened(start)
    normalise(model, views)
    weights = arguments.work / "start.safetensors"
    spec = model_spec(NORMALISED, **CONFIG)
    save_checkpoint(weights, {"model": model.state_dict()}, spec, start.lines, start.training)
    for stage in (PIXEL_STAGE, TEXTURE_STAGE):
        weights = muraldata.train(views, model=NORMALISED, init_from=weights, **stage).last
    bundle(Checkpoint.open(weights), start, manifest, more, arguments.weights)


if __name__ == "__main__":
    main()
