"""Everything that an update changes: the networks, their optimizers and the EMA."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from muraldata.base.devices import autocast, fast_dtype
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.seeds import key_of
from muraldata.base.weights import load_into
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.inpainter import Inpainter
from muraldata.models.registry import BUILT_IN
from muraldata.training.batches import Batch
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.recipe import Losses, Recipe, Stage
from muraldata.training.registry import plugin_errors

EMA_WARMUP_STEPS = 10


def _ema_of(model: Inpainter, decay: float) -> AveragedModel:
    """Averages the parameters, and copies the buffers, such as BatchNorm's statistics."""

    def average(averaged: Any, current: Any, updates: Tensor | int) -> None:
        updates = int(updates)
        young_decay = (updates + 1) / (updates + EMA_WARMUP_STEPS)  # a young average forgets quickly
        get_ema_multi_avg_fn(min(decay, young_decay))(averaged, current, updates)

    return AveragedModel(model, multi_avg_fn=average)


def _compile(recipe: Recipe) -> None:
    """Recipes call a model's networks and not its `forward`, so each of those is compiled."""
    for module in (*recipe.model.children(), recipe.vgg):
        if isinstance(module, nn.ModuleList):
            for layer in module:
                layer.compile()
        elif module is not None:
            module.compile()


def _optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}.{name}": torch.as_tensor(value) for name, value in state.items() if value is not None}
    return tensors


def _load_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, name = key.split(".", maxsplit=1)
        parameter = parameters[int(index)]
        if tensor.ndim > 0 and tensor.shape == parameter.shape:
            tensor = torch.empty_like(parameter).copy_(tensor)  # fused optimizers need the parameter's memory layout
        state[int(index)][name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})


class Learner:
    def __init__(self, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe = recipe
        self.settings = recipe.settings
        self.ranks = ranks
        self.device = ranks.device
        self.dtype = fast_dtype(self.device) if self.settings.precision == "auto" else torch.float32
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        with plugin_errors(self.settings.model):
            recipe.to_device(self.device)
            self.optimizers = list(recipe.optimizers())
            self._base_lrs = [group["lr"] for group in self._param_groups()]
            self.ema = _ema_of(recipe.model, recipe.ema_decay) if recipe.ema_decay else None
        self._ddp: DistributedDataParallel | None = None
        if self.settings.compile:
            _compile(recipe)

    @property
    def result(self) -> Inpainter:
        """The model that is validated and saved."""
        return self.recipe.model if self.ema is None else cast(Inpainter, self.ema.module)

    def _param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def start_stage(self, stage: Stage) -> None:
        self.recipe.start_stage(stage)
        if self.ranks.size > 1:
            self._ddp = None  # the last stage's wrapper must let go of the parameters first
            self._ddp = DistributedDataParallel(
                self.recipe, broadcast_buffers=False, find_unused_parameters=self.settings.model not in BUILT_IN
            )

    def _seed(self, step: int) -> None:
        """Dropout then draws the same numbers in a resumed run as in an unbroken one."""
        seed = int(key_of(self.settings.seed, "step", step, self.ranks.rank), 16)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _gradient_sync(self, enabled: bool) -> AbstractContextManager[Any]:
        return nullcontext() if enabled or self._ddp is None else self._ddp.no_sync()

    def _losses(self, stage: Stage, batch: Batch) -> Losses:
        with autocast(self.dtype, self.device):
            losses = (self._ddp or self.recipe)(stage, batch)
        if not isinstance(losses, dict) or not all(torch.is_tensor(x) and x.ndim == 0 for x in losses.values()):
            raise MuralError(f"The losses of {self.settings.model} must be a dict of names and scalar tensors.")
        if not losses:
            raise SettingError(f"Every loss of the stage '{stage.name}' has the weight 0.")
        return losses

    def backward(self, stage: Stage, pixels: Tensor) -> Losses:
        """Accumulate the gradient of the batch's loss. Returns this rank's losses, still on the device."""
        if self.recipe.adversary is not None:
            self.recipe.adversary.update_spectral_norms()
        batch = Batch.unpack(pixels, self.ranks)
        parts = batch.split(self.settings.accumulate)
        means: Losses = {}
        for part in parts:
            with self._gradient_sync(enabled=part is parts[-1]):
                share = len(part) / len(batch)
                losses = {name: share * loss.float() for name, loss in self._losses(stage, part).items()}
                self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                means[name] = means.get(name, 0) + loss.detach()
        return means

    def step_optimizers(self, lr_factor: float) -> None:
        for group, base_lr in zip(self._param_groups(), self._base_lrs, strict=True):
            group["lr"] = base_lr * lr_factor
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def update(self, stage: Stage, pixels: Tensor, step: int, progress: float) -> Losses:
        """One training step on `pixels`, which is this rank's (N, H, W, 6) uint8."""
        self._seed(step)
        with plugin_errors(self.settings.model):
            losses = self.backward(stage, pixels)
            self.step_optimizers(self.recipe.lr_schedule(progress, step))
            if self.ema is not None:
                self.ema.update_parameters(self.recipe.model)
        return losses

    def is_finite(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self.recipe.parameters() if parameter.requires_grad)

    def _saved_modules(self) -> dict[str, nn.Module]:
        """By the name of their part in a checkpoint."""
        modules: dict[str, nn.Module] = {"model": self.result}
        if self.ema is not None:
            modules["unaveraged"] = self.recipe.model
        for name, module in self.recipe.named_children():  # the adversary, and whatever a user's recipe holds
            if name not in ("model", "vgg"):
                modules[name] = module
        return modules

    def state(self) -> dict[str, dict[str, Tensor]]:
        """All that `resume` needs, as the parts of a checkpoint."""
        state = {name: dict(module.state_dict()) for name, module in self._saved_modules().items()}
        for number, optimizer in enumerate(self.optimizers):
            state[f"optimiser{number}"] = _optimizer_tensors(optimizer)
        return state

    def load_weights(self, checkpoint: Checkpoint) -> None:
        weights = checkpoint.part("model")
        for model in {self.recipe.model, self.result}:
            load_into(model, weights, checkpoint.path, f"this run's {self.settings.model}")

    def resume(self, checkpoint: Checkpoint) -> None:
        for name, module in self._saved_modules().items():
            weights = checkpoint.part(name)
            if name == "unaveraged" and not weights:  # MuralNet had no EMA in format 1
                weights = checkpoint.part("model")
            load_into(module, weights, checkpoint.path, f"this run's {self.settings.model}")
        for number, optimizer in enumerate(self.optimizers):
            _load_optimizer(optimizer, checkpoint.part(f"optimiser{number}"))
        if self.ema is not None:
            self.ema.n_averaged.fill_(checkpoint.training["position"]["step"])
