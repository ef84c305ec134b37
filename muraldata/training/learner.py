"""Everything that an update changes: the networks, their optimisers and the moving average."""

import copy
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from muraldata.base.devices import autocast, channels_last, fast_dtype
from muraldata.base.errors import MuralError
from muraldata.lines.settings import LineSettings
from muraldata.models.checkpoints import Checkpoint, build_model
from muraldata.models.inpainter import Inpainter
from muraldata.models.settings import ModelSettings
from muraldata.models.vgg import load_vgg
from muraldata.training.batches import Batch
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.lite import LiteRecipe
from muraldata.training.recipes.muralnet import MuralNetRecipe
from muraldata.training.recipes.recipe import Recipe, Stage, Terms
from muraldata.training.recipes.scanet import SCAnetRecipe
from muraldata.training.settings import TrainSettings

RECIPES: dict[str, type[Recipe]] = {"muralnet": MuralNetRecipe, "scanet": SCAnetRecipe, "lite": LiteRecipe}


def make_recipe(settings: TrainSettings, lines: LineSettings) -> Recipe:
    vgg = None
    if settings.perceptual != "none":
        vgg = load_vgg(
            settings.perceptual, settings.perceptual_weights, "--perceptual-weights FILE, or use --perceptual none"
        )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        recipe = RECIPES[settings.model](build_model(ModelSettings.part_of(settings)), settings, lines, vgg)
    return recipe


class Learner:
    def __init__(self, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe, self.ranks, self.device = channels_last(recipe, ranks.device), ranks, ranks.device
        self.dtype = fast_dtype(self.device) if recipe.settings.precision == "auto" else torch.float32
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.optimisers = recipe.optimisers()
        self._groups = [(group, group["lr"]) for optimiser in self.optimisers for group in optimiser.param_groups]
        self.result: Inpainter = copy.deepcopy(recipe.model) if recipe.averaging else recipe.model
        self._objective: nn.Module = recipe
        if recipe.settings.compile:
            for module in (*recipe.model.children(), recipe.vgg):
                for part in module if isinstance(module, nn.ModuleList) else [module] if module is not None else []:
                    part.compile()

    def start_from(self, checkpoint: Checkpoint) -> None:
        if checkpoint.settings != ModelSettings.part_of(self.recipe.settings):
            raise MuralError(
                f"{checkpoint.path} holds another network than this run's. Give the same model settings: "
                + ", ".join(
                    f"{k} {v}"
                    for k, v in checkpoint.settings.as_dict().items()
                    if v != getattr(self.recipe.settings, k)
                )
            )
        weights = checkpoint.model(torch.device("cpu")).state_dict()
        for model in (self.recipe.model, self.result):
            model.load_state_dict(weights)

    def enter(self, stage: Stage) -> None:
        self.recipe.enter(stage)
        if self.ranks.size > 1:
            self._objective = self.recipe  # the last stage's wrapper must let go of the parameters first
            self._objective = DistributedDataParallel(self.recipe, broadcast_buffers=False)

    def gradients(self, stage: Stage, pixels: Tensor) -> Terms:
        """Accumulates the gradient of the mean loss over `pixels`, and returns its terms, still on the device."""
        parts, means = pixels.chunk(self.recipe.settings.accumulate), Terms()
        for number, part in enumerate(parts, start=1):
            defer = isinstance(self._objective, DistributedDataParallel) and number < len(parts)
            with self._objective.no_sync() if defer else nullcontext():  # type: ignore[operator]
                with autocast(self.dtype, self.device):
                    terms = self._objective(stage, Batch.unpack(part, self.device))
                terms = {name: term * (len(part) / len(pixels)) for name, term in terms.items()}
                self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            means = {name: means.get(name, 0) + term.detach() for name, term in terms.items()}
        return means

    def update(self, stage: Stage, pixels: Tensor, step: int, progress: float) -> Terms:
        terms = self.gradients(stage, pixels)
        for group, rate in self._groups:
            group["lr"] = rate * self.recipe.rate_factor(progress, step)
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        if self.recipe.averaging:
            with torch.no_grad():
                pull = max(1 - self.recipe.averaging, 9 / (step + 10))  # a young average forgets quickly
                torch._foreach_lerp_(list(self.result.parameters()), list(self.recipe.model.parameters()), pull)
        return terms

    def is_finite(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self.recipe.parameters() if parameter.requires_grad)

    def _modules(self) -> dict[str, nn.Module]:
        live = self.recipe.model if self.recipe.averaging else None
        modules = {"model": self.result, "unaveraged": live, "adversary": self.recipe.adversary}
        return {name: module for name, module in modules.items() if module is not None}

    def state(self) -> dict[str, dict[str, Tensor]]:
        state = {name: dict(module.state_dict()) for name, module in self._modules().items()}
        for number, optimiser in enumerate(self.optimisers):
            slots = optimiser.state_dict()["state"]
            state[f"optimiser{number}"] = {f"{index}.{k}": v for index, slot in slots.items() for k, v in slot.items()}
        return state

    def resume(self, checkpoint: Checkpoint) -> None:
        for name, module in self._modules().items():
            module.load_state_dict(checkpoint.part(name))
        for number, optimiser in enumerate(self.optimisers):
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            for key, value in checkpoint.part(f"optimiser{number}").items():
                index, slot = key.split(".")
                parameter = parameters[int(index)]
                # Fused optimisers walk raw memory, so each slot needs its parameter's layout.
                like = torch.empty_like(parameter) if value.ndim else torch.empty_like(value, device=self.device)
                optimiser.state[parameter][slot] = like.copy_(value)
