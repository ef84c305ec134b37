"""A model's config: a frozen dataclass of plain values, given on the command line or read from a checkpoint."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from muraldata.base.errors import MuralError, SettingError
from muraldata.models.plugins import user_code

_PLAIN_TYPES = (bool, int, float, str)
_RESERVED_NAMES = ("model", "unfinished_stage")  # `Checkpoint.description` sets these beside the config's fields


@dataclass(frozen=True)
class NoConfig:
    """The config of a model that is built with no arguments."""


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(type(item) in _PLAIN_TYPES for item in value)
    return value is None or type(value) in _PLAIN_TYPES


def check_config_class(config_class: type) -> None:
    if not dataclasses.is_dataclass(config_class):
        raise MuralError(f"A model's config must be a dataclass, and {config_class!r} is none.")
    for field in dataclasses.fields(config_class):
        where = f"{config_class.__name__}.{field.name}"
        if field.name in _RESERVED_NAMES:
            raise MuralError(f"{where} needs another name.")
        if not _is_plain(field.default):
            raise MuralError(f"{where} needs a default that is a number, text, a bool, None or a tuple of those.")


def _defaults(config_class: type, names: Iterable[str], model: str) -> dict[str, Any]:
    """Each field's default, once `names` are known to be fields."""
    defaults = {field.name: field.default for field in dataclasses.fields(config_class)}
    for name in names:
        if name not in defaults:
            known = f" Its config has {', '.join(defaults)}." if defaults else ""
            raise SettingError(f"{name} is not a setting of {model}.{known}")
    return defaults


def _parse(text: str, default: Any) -> Any:
    """The value of `default`'s type that `text` spells. Raises ValueError if there is none."""
    text = text.strip()
    if isinstance(default, tuple):
        items = text.strip("()[]").split(",")
        return tuple(_parse(item, default[0] if default else None) for item in items if item.strip())
    if isinstance(default, str):
        return text
    try:
        value = json.loads(text.lower())
    except ValueError:
        value = text
    if type(default) is float and type(value) is int:
        return float(value)
    if not _is_plain(value) or (default is not None and type(value) is not type(default)):
        raise ValueError(text)
    return value


def parse_config(config_class: type, texts: dict[str, str], model: str) -> dict[str, Any]:
    """The values of `--config KEY=VALUE`, each in the type of its field's default."""
    defaults = _defaults(config_class, texts, model)
    values = {}
    for name, text in texts.items():
        try:
            values[name] = _parse(text, defaults[name])
        except ValueError:
            raise SettingError(f"{name} must be a value such as {json.dumps(defaults[name])}, not {text!r}.") from None
    return values


def make_config(config_class: type, values: dict[str, Any], model: str) -> Any:
    _defaults(config_class, values, model)
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}  # from JSON
    with user_code(f"The config of {model}"):
        return config_class(**values)
