"""Which recipe trains which model, and whether it has a use for the options given."""

import importlib
import importlib.util
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch

from muraldata.base.errors import MuralError, SettingError
from muraldata.lines.settings import LineSettings
from muraldata.models.inpainter import Inpainter, PlainModel
from muraldata.models.plugins import user_code
from muraldata.models.registry import BUILT_IN, ModelSpec, build_model, model_entry
from muraldata.training import recipes
from muraldata.training.recipes.default import DefaultRecipe
from muraldata.training.recipes.recipe import Recipe
from muraldata.training.settings import TrainSettings
from muraldata.training.validation import eval_mode

RecipeClass = TypeVar("RecipeClass", bound=type[Recipe])

TRIAL_SIZE_PX = (96, 160)

_RECIPES: dict[type, type[Recipe]] = {}  # by network class, so that a model registered anew starts with none


def register_recipe(model: str) -> Callable[[RecipeClass], RecipeClass]:
    """Train a model with the decorated subclass of `Recipe`, in place of the default recipe.

    Args:
        model: The name of a model that has already been registered.

    Returns:
        A class decorator, which returns the class unchanged.
    """
    if not isinstance(model, str):
        raise MuralError('Name the model that a recipe is for, as in @register_recipe("mine").')
    network_class = model_entry(model).network_class

    def register(recipe_class: RecipeClass) -> RecipeClass:
        if not isinstance(recipe_class, type) or not issubclass(recipe_class, Recipe):
            raise MuralError(f"The recipe of {model} must be a subclass of muraldata.Recipe.")
        if model in BUILT_IN and recipe_class.__module__ != f"{recipes.__name__}.{model}":
            raise MuralError(f"{model} is built in, and keeps its recipe. Register a subclass of it under a new name.")
        _RECIPES[network_class] = recipe_class
        return recipe_class

    return register


def recipe_class_of(model: str) -> type[Recipe]:
    module = f"{recipes.__name__}.{model}"
    if model in BUILT_IN and importlib.util.find_spec(module):
        importlib.import_module(module)
    return _RECIPES.get(model_entry(model).network_class, DefaultRecipe)


def plugin_errors(model: str) -> AbstractContextManager[Any]:
    """Errors while a user's model trains become messages. Those of a built-in one are our own faults."""
    return nullcontext() if model in BUILT_IN else user_code(f"Training the model {model}")


def _try_out(model: Inpainter, name: str) -> None:
    """One pass shows a fault in a user's network before a run is made for it, and gives lazy layers their weights."""
    if isinstance(model, PlainModel):
        # Odd multiples, on which a network that needs a larger multiple_px fails now, and not on some later scan.
        height, width = (model.multiple_px * (math.ceil(side / model.multiple_px) | 1) for side in TRIAL_SIZE_PX)
        layer = torch.zeros(1, 1, height, width)
        with torch.no_grad(), eval_mode(model):
            model(layer.expand(-1, 3, -1, -1), layer, layer)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise MuralError(f"The model {name} has no parameters to train.")


def make_recipe(spec: ModelSpec, settings: TrainSettings, lines: LineSettings) -> Recipe:
    """The model, with initial weights that derive from the seed, in its recipe. VGG is not loaded yet."""
    with torch.random.fork_rng(devices=[]), plugin_errors(spec.name):
        torch.default_generator.manual_seed(settings.seed)
        model = build_model(spec)
        _try_out(model, spec.name)
        return recipe_class_of(spec.name)(model, settings, lines)


def _unused_options(recipe: Recipe) -> Iterator[str]:
    """What is wrong with each option that would have no effect."""
    settings = recipe.settings
    for name in settings.loss_weights():
        if name not in recipe.loss_weights:
            yield f"{name}_weight is not a setting of {settings.model}"
    for name in ("content_weight", "style_weight"):
        if getattr(settings, name) and settings.perceptual == "none":
            yield f"{name} has no effect with perceptual none"
    if settings.discriminator_rate is not None and recipe.adversary is None:
        yield f"discriminator_rate has no effect, since this run of {settings.model} has no adversarial loss"
    if not recipe.needs_vgg and settings.perceptual_weights:
        yield "perceptual_weights has no effect, since no loss of this run uses VGG"
    if not recipe.needs_vgg and settings.perceptual not in ("none", TrainSettings.perceptual):
        yield "perceptual has no effect, since no loss of this run uses VGG"
    if settings.one_stage and not recipe.can_skip_stages:
        yield f"one_stage is not a setting of {settings.model}, which needs all of its stages"
    if len(recipe.stages()) == 1:
        for name in ("one_stage", "stage2_batch_size"):
            if getattr(settings, name):
                yield f"{name} has no effect, since this run of {settings.model} has only one stage"
    if settings.one_stage and settings.batch_size and settings.stage2_batch_size:
        yield "batch_size has no effect with one_stage and stage2_batch_size"


def reject_unused_options(recipe: Recipe) -> None:
    if faults := list(_unused_options(recipe)):
        raise SettingError(f"{'; '.join(faults)}.")
