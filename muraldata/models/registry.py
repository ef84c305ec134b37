"""The one registry of models. Listing their names loads no PyTorch."""

import dataclasses
import importlib
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from muraldata.base.errors import MuralError
from muraldata.base.settings import reject_unknown
from muraldata.models import networks
from muraldata.models.configs import NoConfig, check_config_class, make_config
from muraldata.models.plugins import user_code

if TYPE_CHECKING:
    from muraldata.models.inpainter import Inpainter

Network = TypeVar("Network", bound=type)

BUILT_IN = tuple(module.name for module in pkgutil.iter_modules(networks.__path__))


@dataclass(frozen=True)
class ModelEntry:
    network_class: type
    config_class: type


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to build a network again. A checkpoint stores it."""

    name: str
    config: dict[str, Any]


_ENTRIES: dict[str, ModelEntry] = {}


def register_model(name: str, *, config: type | None = None) -> Callable[[Network], Network]:
    """Make a network available to `train`, `evaluate` and `restore`.

    Decorate a `torch.nn.Module` whose `forward(image, mask, lines)` takes N x 3 x H x W, N x 1 x H x W and
    N x 1 x H x W in 0-1, with the holes set to 0, and returns N x 3 x H x W. See docs/own-model.md.

    Args:
        name: What `--model` and checkpoints call it.
        config: A frozen dataclass in which every field has a default. The network is then built with an instance
            of it, which `--config KEY=VALUE` changes and each checkpoint stores. Without it, the network is built
            with no arguments.

    Returns:
        A class decorator, which returns the class unchanged.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise MuralError('Give a model a name of letters, digits, "-" and "_", as in @register_model("mine").')
    if config is not None:
        check_config_class(config)

    def register(network_class: Network) -> Network:
        from torch import nn

        if not isinstance(network_class, type) or not issubclass(network_class, nn.Module):
            raise MuralError(f"The model {name} must be a subclass of torch.nn.Module.")
        if name in BUILT_IN and network_class.__module__ != f"{networks.__name__}.{name}":
            raise MuralError(f"{name} is the name of a built-in model. Register yours under another.")
        _ENTRIES[name] = ModelEntry(network_class, config or NoConfig)
        return network_class

    return register


def model_names() -> list[str]:
    return sorted({*BUILT_IN, *_ENTRIES})


def model_entry(name: str) -> ModelEntry:
    reject_unknown([name], model_names(), "model")
    if name in BUILT_IN:
        importlib.import_module(f"{networks.__name__}.{name}")
    return _ENTRIES[name]


def _config(name: str, values: dict[str, Any]) -> Any:
    return make_config(model_entry(name).config_class, values, name)


def model_spec(name: str, **changes: Any) -> ModelSpec:
    """The model with its whole config: the defaults, but for `changes`."""
    return ModelSpec(name, dataclasses.asdict(_config(name, changes)))


def changed_fields(spec: ModelSpec) -> dict[str, Any]:
    """The fields of the config that are not at their default."""
    defaults = model_spec(spec.name).config
    config = model_spec(spec.name, **spec.config).config
    return {name: value for name, value in config.items() if value != defaults[name]}


def build_model(spec: ModelSpec) -> "Inpainter":
    """The network with fresh weights."""
    from muraldata.models.inpainter import Inpainter, PlainModel

    config = _config(spec.name, spec.config)
    arguments = [] if isinstance(config, NoConfig) else [config]
    with user_code(f"Building the model {spec.name}"):
        network = model_entry(spec.name).network_class(*arguments)
    return network if isinstance(network, Inpainter) else PlainModel(network, spec.name)
