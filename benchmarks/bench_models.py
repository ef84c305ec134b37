"""Training steps and inference. The weights are random, which does not change the time."""

import functools
from pathlib import Path

import torch
from measuring import call, fresh, paintings, row
from plain_muralnet import plain_step

import muraldata
from muraldata.base.devices import channels_last, torch_threads
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.lines.settings import LineSettings
from muraldata.models.checkpoints import build_model
from muraldata.models.settings import ModelSettings
from muraldata.models.vgg import VGG
from muraldata.training.batches import Batch, Stream
from muraldata.training.learner import RECIPES, Learner
from muraldata.training.ranks import Ranks
from muraldata.training.settings import TrainSettings


def _recipe(model: str, precision: str = "auto"):
    vgg, settings = VGG("vgg19"), TrainSettings(model=model, precision=precision)
    for layer in vgg.features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return RECIPES[model](build_model(ModelSettings(model=model)), settings, LineSettings(), vgg)


def _pairs(work: Path) -> Pairs:
    out = fresh(work / "out")
    muraldata.build_lines(paintings(work, 24, 720), out)
    muraldata.augment(out, target=200, jobs=1)
    return Pairs(Manifest.load(out), "train")


def training(work: Path, device: str) -> None:
    where, pairs, items = torch.device(device), _pairs(work), 2 if device == "cpu" else 8
    batches = Stream(pairs, "lines", 256, True, 0).batches(0, items, 0, 1, torch.device("cpu"), 1)
    pixels, size = next(batches), f"{items} samples of 256 px"

    def timed(step, *arguments):
        return call(lambda: (step(*arguments), torch.zeros(1, device=where).item()))

    plain = _recipe("muralnet").to(where)
    batch = Batch(*(layer.contiguous() for layer in vars(Batch.unpack(pixels, where)).values()))
    baseline = timed(plain_step, plain, torch.optim.Adam(plain.parameters(), 1e-4), batch, True)
    for precision in ("auto", "fp32"):
        learner = Learner(_recipe("muralnet", precision), Ranks(0, 1, where))
        learner.enter(stage := learner.recipe.stages()[1])
        row(f"MuralNet stage 2 step, {learner.dtype}", size, timed(learner.update, stage, pixels, 0, 0), baseline)
    row("reading that batch", size, call(functools.partial(next, batches), 21))
    learner, batches = Learner(_recipe("lite"), Ranks(0, 1, where)), Stream(pairs, "lines", 128, True, 0)
    batches = batches.batches(0, 8, 0, 1, torch.device("cpu"), 1)
    pixels, stage = next(batches), learner.recipe.stages()[0]
    row("lite step", "8 crops of 128 px", timed(learner.update, stage, pixels, 0, 0))
    row("reading that batch", "8 crops of 128 px", call(functools.partial(next, batches), 21))


def inference(work: Path, device: str) -> None:
    image, lines = muraldata.paint(0, 256, 256)
    models = [channels_last(build_model(ModelSettings(model=m)), torch.device(device)) for m in ("lite", "muralnet")]
    for jobs, cores in ((1, "one core"), (None, "all cores")):  # restore and evaluate give each window one core
        with torch_threads(jobs):
            lite, muralnet = (call(functools.partial(m.eval().inpaint, [image], [lines], [lines]), 21) for m in models)
        row(f"lite inference, {cores}", "256 px", lite, muralnet)
