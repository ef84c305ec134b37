"""Training steps and inference. The weights are random, which does not change the time."""

import dataclasses
import functools
from pathlib import Path

import torch
from measuring import call, fresh, paintings, row
from plain_muralnet import plain_step

import muraldata
from muraldata.base.devices import torch_threads
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.lines.settings import LineSettings
from muraldata.models.registry import build_model, model_spec
from muraldata.models.vgg import VGG
from muraldata.training.batches import Batch, Stream
from muraldata.training.learner import Learner
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.recipe import Recipe
from muraldata.training.registry import make_recipe
from muraldata.training.settings import TrainSettings


def _recipe(model: str, precision: str = "auto"):
    recipe = make_recipe(model_spec(model), TrainSettings(model=model, precision=precision), LineSettings())
    recipe.vgg = VGG("vgg19")
    for layer in recipe.vgg.features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return recipe


def _pairs(work: Path) -> Pairs:
    out = fresh(work / "out")
    muraldata.build_lines(paintings(work, 24, 720), out)
    muraldata.augment(out, target=200, jobs=1)
    return Pairs(Manifest.load(out), "train")


def _batches(pairs: Pairs, side: int, batch_size: int):
    stream = Stream(pairs, guide="lines", side=side, roughen=Recipe.roughen, seed=0)
    return stream.batches(start=0, size=batch_size, ranks=Ranks.alone(torch.device("cpu")), jobs=1)


def _timed(ranks: Ranks, step, *arguments):
    def step_and_wait():
        step(*arguments)
        torch.zeros(1, device=ranks.device).item()

    return call(step_and_wait)


def _plain_muralnet_cost(pixels: torch.Tensor, ranks: Ranks):
    recipe = _recipe("muralnet").to(ranks.device)
    recipe.adversary.train()
    batch = Batch.unpack(pixels, ranks)
    layers = {name: getattr(batch, name).contiguous() for name in ("image", "mask", "guide")}
    optimizer = torch.optim.Adam(recipe.parameters(), 1e-4)
    return _timed(ranks, plain_step, recipe, optimizer, dataclasses.replace(batch, **layers), True)


def _update_cost(learner: Learner, stage_number: int, pixels: torch.Tensor):
    stage = learner.recipe.stages()[stage_number]
    learner.start_stage(stage)
    return _timed(learner.ranks, learner.update, stage, pixels, 0, 0)


def training(work: Path, device: str) -> None:
    ranks = Ranks.alone(torch.device(device))
    pairs = _pairs(work)

    batch_size = 2 if device == "cpu" else 8
    batches = _batches(pairs, 256, batch_size)
    pixels = next(batches)
    size = f"{batch_size} samples of 256 px"
    baseline = _plain_muralnet_cost(pixels, ranks)
    for precision in ("auto", "fp32"):
        learner = Learner(_recipe("muralnet", precision), ranks)
        row(f"MuralNet stage 2 step, {learner.dtype}", size, _update_cost(learner, 1, pixels), baseline)
    row("reading that batch", size, call(functools.partial(next, batches), 21))

    batches = _batches(pairs, 128, 8)
    size = "8 crops of 128 px"
    row("lite step", size, _update_cost(Learner(_recipe("lite"), ranks), 0, next(batches)))
    row("reading that batch", size, call(functools.partial(next, batches), 21))


def inference(work: Path, device: str) -> None:
    image, lines = muraldata.paint(0, 256, 256)
    models = [build_model(model_spec(name)).to_device(torch.device(device)).eval() for name in ("lite", "muralnet")]
    for jobs, cores in ((1, "one core"), (None, "all cores")):
        with torch_threads(jobs):
            lite, muralnet = (call(functools.partial(m.inpaint, [image], [lines], [lines]), 21) for m in models)
        row(f"lite inference, {cores}", "256 px", lite, muralnet)
