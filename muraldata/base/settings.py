"""Strict, frozen settings. Each default is written once, here read by Python, TOML and the command line."""

import dataclasses
import difflib
import math
import os
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from muraldata.base.errors import SettingError

DEFAULT_DATASET = "out"


def setting(
    default: Any, help: str, *, low: float | None = None, high: float | None = None, choices: Iterable[str] = ()
) -> Any:
    """A dataclass field with its help text and its inclusive limits."""
    about = {"help": help, "low": low, "high": high, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=about)


def value_type(field: dataclasses.Field[Any]) -> type:
    """`int` for both `int` and `int | None`."""
    return typing.cast(type, (typing.get_args(field.type) or (field.type,))[0])


def reject_unknown(names: Iterable[str], known: Iterable[str], what: str = "setting") -> None:
    known = sorted(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
            raise SettingError(f"Unknown {what} '{name}'. {hint}")


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, about = value_type(field), field.metadata
    if value is None and field.default is None:
        return None
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        wanted = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}[kind]
        raise SettingError(f"{field.name} must be {wanted}, not {value!r}.")
    if about["choices"] and value not in about["choices"]:
        raise SettingError(f"{field.name} must be one of {', '.join(about['choices'])}, not {value!r}.")
    if about["low"] is not None and value < about["low"]:
        raise SettingError(f"{field.name} must be at least {about['low']}, not {value}.")
    if about["high"] is not None and value > about["high"]:
        raise SettingError(f"{field.name} must be at most {about['high']}, not {value}.")
    return value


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
    def part_of(cls, whole: "Settings") -> Self:
        """The fields that `whole` inherits from this class."""
        return cls(**{field.name: getattr(whole, field.name) for field in dataclasses.fields(cls)})

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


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
    scheduler: str | None = setting(None, "Address of a Dask scheduler whose workers see the same folders.")
