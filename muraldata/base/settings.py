"""Strict, frozen settings. Each default is written once, and Python, TOML and the command line all read it."""

import dataclasses
import difflib
import inspect
import math
import os
import textwrap
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from muraldata.base.errors import SettingError

DEFAULT_DATASET = "out"
DOCSTRING_WIDTH = 100

Function = TypeVar("Function", bound=Callable[..., Any])
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def setting(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: Iterable[str] = (),
    metavar: str | None = None,
    flag: str | None = None,
) -> Any:
    """A dataclass field that is also an option. One typed `tuple[X, ...]` may be repeated.

    Args:
        default: The value if none is given.
        help: Shown by `--help` and by `help()`.
        low: The least value allowed.
        high: The greatest value allowed.
        choices: The only values allowed.
        metavar: What `--help` calls the value, such as FILE.
        flag: The name on the command line and in TOML, if it is not the field's.
    """
    metadata = {"help": help, "low": low, "high": high, "choices": tuple(choices), "metavar": metavar, "flag": flag}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field[Any]) -> type:
    """`int` for each of `int`, `int | None` and `tuple[int, ...]`."""
    arguments = typing.get_args(field.type)
    return typing.cast(type, arguments[0] if arguments else field.type)


def is_repeatable(field: dataclasses.Field[Any]) -> bool:
    return typing.get_origin(field.type) is tuple


def flag_of(field: dataclasses.Field[Any]) -> str:
    """The option's name without its leading dashes."""
    return field.metadata["flag"] or field.name.replace("_", "-")


def reject_unknown(names: Iterable[str], known: Iterable[str], what: str = "setting") -> None:
    known = sorted(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
            raise SettingError(f"Unknown {what} '{name}'. {hint}")


def _checked_value(field: dataclasses.Field[Any], value: Any) -> Any:
    kind = value_type(field)
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise SettingError(f"{field.name} must be {_TYPE_NAMES[kind]}, not {value!r}.")

    choices = field.metadata["choices"]
    low = field.metadata["low"]
    high = field.metadata["high"]
    if choices and value not in choices:
        raise SettingError(f"{field.name} must be one of {', '.join(choices)}, not {value!r}.")
    if low is not None and value < low:
        raise SettingError(f"{field.name} must be at least {low}, not {value}.")
    if high is not None and value > high:
        raise SettingError(f"{field.name} must be at most {high}, not {value}.")
    return value


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is None and field.default in (None, ()):
        return field.default
    if is_repeatable(field):
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(_checked_value(field, one) for one in values)
    return _checked_value(field, value)


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        reject_unknown(options, (field.name for field in dataclasses.fields(cls)))
        return cls(**options)

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The checked options among a public function's `locals()`. One that is None counts as not given."""
        fields = [field for field in dataclasses.fields(cls) if arguments[field.name] is not None]
        return {field.name: _checked(field, arguments[field.name]) for field in fields}

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """The settings among a public function's `locals()`."""
        return cls(**cls.given(arguments))

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """The fields that `whole` inherits from this class."""
        return cls(**{field.name: getattr(whole, field.name) for field in dataclasses.fields(cls)})

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def non_default(self) -> dict[str, Any]:
        """What tells one job from another. A setting that a later release adds leaves this as it was."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        return {name: value for name, value in self.as_dict().items() if value != defaults[name]}


def documents_options(settings: type[Settings]) -> Callable[[Function], Function]:
    """Add each option's help text and default to the end of a public function's `Args:` section."""

    def decorate(function: Function) -> Function:
        fields = {field.name: field for field in dataclasses.fields(settings)}
        entries = ""
        for name in inspect.signature(function).parameters:
            if name in fields:
                entries += "\n" + _docstring_entry(fields[name])
        arguments, heading, rest = inspect.cleandoc(function.__doc__ or "").partition("\n\nReturns:")
        function.__doc__ = arguments + entries + heading + rest
        return function

    return decorate


def _docstring_entry(field: dataclasses.Field[Any]) -> str:
    text = f"{field.name}: {field.metadata['help']}"
    if field.metadata["choices"]:
        text += f" One of {', '.join(field.metadata['choices'])}."
    if field.default not in (None, ()):
        text += f" Default: {field.default!r}."
    return textwrap.fill(text, DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)


@dataclass(frozen=True, kw_only=True)
class Seeded(Settings):
    seed: int = setting(0, "Seed of every random choice.", low=0)


@dataclass(frozen=True, kw_only=True)
class OnDevice(Settings):
    device: str | None = setting(None, "cpu, cuda or cuda:N. Default: CUDA if present.")


@dataclass(frozen=True, kw_only=True)
class WithJobs(Settings):
    jobs: int | None = setting(None, "CPU cores to use. Default: all.", low=1)


@dataclass(frozen=True, kw_only=True)
class OnCluster(WithJobs):
    scheduler: str | None = setting(
        None, "Address of a Dask scheduler whose workers see the same folders.", metavar="ADDRESS"
    )
