"""Everything that an update changes: the networks, their optimizers and the EMA."""

import gc
import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from muraldata.base.devices import autocast, fast_dtype
from muraldata.base.errors import MuralError, SettingError, is_out_of_memory
from muraldata.base.messages import log
from muraldata.base.seeds import key_of
from muraldata.base.weights import load_into
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.inpainter import Inpainter
from muraldata.models.muon import Muon
from muraldata.training.batches import Batch
from muraldata.training.ema import Ema
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.recipe import Losses, Recipe, Stage
from muraldata.training.registry import plugin_errors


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
            self.ema = Ema(recipe.model, recipe.ema_decay) if recipe.ema_decay else None
        for optimizer in self.optimizers:
            if isinstance(optimizer, Muon):
                optimizer.dtype = self.dtype
        self.parts = self.settings.accumulate  # of each batch; it rises when memory runs out
        if self.settings.compile:
            _compile(recipe)

    @property
    def result(self) -> Inpainter:
        """The model that is validated and saved."""
        return self.recipe.model if self.ema is None else self.ema.module

    def _param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def start_stage(self, stage: Stage) -> None:
        self.recipe.start_stage(stage)
        self.ranks.broadcast(self.recipe.parameters())
        self.parts = self.settings.accumulate

    def _seed(self, step: int) -> None:
        """Dropout then draws the same numbers in a resumed run as in an unbroken one."""
        seed = int(key_of(self.settings.seed, "step", step, self.ranks.rank), 16)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _losses(self, stage: Stage, batch: Batch) -> Losses:
        with autocast(self.dtype, self.device):
            losses = self.recipe(stage, batch)
        if not isinstance(losses, dict) or not all(torch.is_tensor(x) and x.ndim == 0 for x in losses.values()):
            raise MuralError(f"The losses of {self.settings.model} must be a dict of names and scalar tensors.")
        if not losses:
            raise SettingError(f"Every loss of the stage '{stage.name}' has the weight 0.")
        return losses

    def _accumulate(self, stage: Stage, batch: Batch) -> Losses:
        means: Losses = {}
        for part in batch.split(self.parts):
            share = len(part) / len(batch)
            losses = {name: share * loss.float() for name, loss in self._losses(stage, part).items()}
            self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                means[name] = means.get(name, 0) + loss.detach()
        return means

    def _accumulate_within_memory(self, stage: Stage, batch: Batch, step: int) -> Losses:
        """Each try starts from the same state. No rank talks to another here, so each finds its own number of parts."""
        buffers = [(buffer, buffer.clone()) for buffer in self.recipe.buffers()]
        while True:
            self._seed(step)
            try:
                return self._accumulate(stage, batch)
            except Exception as error:
                if not is_out_of_memory(error) or self.parts >= len(batch):
                    raise
            # Only past the except clause does the traceback let go of the failed pass's activations.
            self.recipe.zero_grad()
            for buffer, before in buffers:
                buffer.detach().copy_(before)
            gc.collect()
            torch.cuda.empty_cache()
            self.parts = min(2 * self.parts, len(batch))
            log.info("The batch does not fit in memory, so its gradient is accumulated in %d parts.", self.parts)

    def _least_parts(self, batch: Batch) -> int:
        """A run from a GPU brings its large batch to a CPU, where running out of memory gets the process killed."""
        if self.device.type != "cpu" or self.settings.batch_size or self.settings.stage2_batch_size:
            return 1
        return math.ceil(len(batch) / self.recipe.cpu_batch_size)

    def backward(self, stage: Stage, pixels: Tensor, step: int = 0) -> Losses:
        """Find the gradient of the whole batch's loss. Returns this rank's losses, still on the device."""
        if self.recipe.adversary is not None:
            self.recipe.adversary.update_spectral_norms()
        batch = Batch.unpack(pixels, self.ranks)
        self.parts = max(self.parts, self._least_parts(batch))
        losses = self._accumulate_within_memory(stage, batch, step)
        self.ranks.average_gradients(self.recipe.parameters())
        return losses

    def step_optimizers(self, lr_factor: float) -> None:
        for group, base_lr in zip(self._param_groups(), self._base_lrs, strict=True):
            group["lr"] = base_lr * lr_factor
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def update(self, stage: Stage, pixels: Tensor, step: int, progress: float) -> Losses:
        """One training step on `pixels`, which is this rank's (N, H, W, 6) uint8."""
        with plugin_errors(self.settings.model):
            losses = self.backward(stage, pixels, step)
            self.step_optimizers(self.recipe.lr_schedule(progress, step))
            if self.ema is not None:
                self.ema.update(self.recipe.model)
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
            self.ema.updates = checkpoint.training["position"]["step"]
