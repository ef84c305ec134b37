"""What the commands share: options made from settings, and the way that a command ends."""

import dataclasses
import inspect
import os
import shlex
from collections.abc import Callable
from typing import Any, TypeVar

import click

from muraldata.base.messages import count, log
from muraldata.base.settings import DEFAULT_DATASET, Settings, value_type

Command = TypeVar("Command", bound=Callable[..., Any])
_FLAGS = {"from_dir": "from"}  # `from` is a keyword in Python
_METAVARS = {
    "DIR": ("lines", "from_dir", "to", "run", "results"),
    "FILE": ("split", "transforms", "perceptual_weights", "init_from", "json", "checkpoint", "inception_weights"),
}

dataset_argument = click.argument("dataset", default=DEFAULT_DATASET)
shards_option = click.option(
    "--shards", default=DEFAULT_DATASET, show_default=True, metavar="DATASET", help="The dataset folder."
)


def _option(field: dataclasses.Field[Any]) -> Callable[[Command], Command]:
    flag, kind, about = _FLAGS.get(field.name, field.name.replace("_", "-")), value_type(field), field.metadata
    if kind is bool:
        names = f"--{flag}/--no-{flag}" if field.default else f"--{flag}"
        return click.option(
            names, field.name, is_flag=True, default=field.default, show_default=bool(field.default), help=about["help"]
        )
    metavar = next((word for word, names in _METAVARS.items() if field.name in names), {int: "N", float: "X"}.get(kind))
    accepts = click.Choice(about["choices"]) if about["choices"] else kind
    return click.option(
        f"--{flag}",
        field.name,
        type=accepts,
        default=field.default,
        show_default=True,
        metavar=None if about["choices"] else metavar,
        help=about["help"],
    )


def options_from(settings: type[Settings]) -> Callable[[Command], Command]:
    """One option for each field. A class's own come before inherited ones, and --jobs and the like last."""

    def rank(field: dataclasses.Field[Any]) -> tuple[bool, bool, int]:
        depth, owner = next((k, c) for k, c in enumerate(settings.__mro__) if field.name in inspect.get_annotations(c))
        return field.name != "model", owner.__module__ == Settings.__module__, depth

    def decorate(command: Command) -> Command:
        for field in sorted(dataclasses.fields(settings), key=rank)[::-1]:
            command = _option(field)(command)
        return command

    return decorate


def finish(made: str, *next_words: str | os.PathLike[str], failed: dict[str, str] | None = None) -> None:
    """Name each failure, say what was made and what to type next, and exit with 1 if anything failed."""
    for file, cause in (failed or {}).items():
        log.error("Failed: %s: %s", file, cause)
    log.info("%s%s", made, f" {count(len(failed), 'file')} failed." if failed else "")
    if next_words:
        log.info("Next: muraldata %s", shlex.join(map(str, next_words)))
    if failed:
        raise click.exceptions.Exit(1)


def by_split(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {split}" for split, number in counts.items())
