"""What the commands share: options made from settings, and the way that a command ends."""

import dataclasses
import functools
import inspect
import os
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from muraldata.base.messages import count, log
from muraldata.base.settings import DEFAULT_DATASET, Settings, flag_of, is_repeatable, value_type
from muraldata.base.shell import shell_join

Callback = TypeVar("Callback", bound=Callable[..., Any])
_METAVARS = {int: "N", float: "X"}
# No command that we suggest starts the download of VGG's weights, which are 550 MB.
TRAIN_WITHOUT_VGG = ("--model", "lite", "--perceptual", "none")
EVALUATE_WITHOUT_VGG = ("--features", "none")

dataset_argument = click.argument("dataset", default=DEFAULT_DATASET)
shards_option = click.option(
    "--shards", default=DEFAULT_DATASET, show_default=True, metavar="DATASET", help="The dataset folder."
)


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a repeated option that takes one value, of which click would silently keep the last."""
        _, _, parameters_met = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(parameters_met).items():
            if times > 1 and not parameter.multiple:
                raise click.UsageError(f"{parameter.opts[-1]} is given {times} times. Give it once.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Leave out the settings that the user did not give: the function knows their values."""
        for parameter in self.params:
            if isinstance(parameter, _SettingOption) and parameter.name:
                source = ctx.get_parameter_source(parameter.name)
                if source is ParameterSource.DEFAULT:
                    del ctx.params[parameter.name]
        return super().invoke(ctx)


class _SettingOption(click.Option):
    """An option made from a field of `Settings`."""


def command_named(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=_Command)


def _option(field: dataclasses.Field[Any]) -> Callable[[Callback], Callback]:
    flag = flag_of(field)
    kind = value_type(field)
    option = functools.partial(click.option, cls=_SettingOption, default=field.default, help=field.metadata["help"])
    if kind is bool:
        return option(f"--{flag}/--no-{flag}", field.name, show_default=bool(field.default))
    choices = field.metadata["choices"]
    return option(
        f"--{flag}",
        field.name,
        type=click.Choice(choices) if choices else kind,
        metavar=field.metadata["metavar"] or _METAVARS.get(kind),
        multiple=is_repeatable(field),
        show_default=field.default != (),
    )


def options_from(settings: type[Settings]) -> Callable[[Callback], Callback]:
    """One option for each field. A class's own come before inherited ones, and --jobs and the like come last."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    owners = sorted(settings.__mro__, key=lambda owner: owner.__module__ == Settings.__module__)
    names = dict.fromkeys(name for owner in owners for name in inspect.get_annotations(owner) if name in fields)

    def decorate(callback: Callback) -> Callback:
        for name in reversed(names):  # decorators apply from the bottom up
            callback = _option(fields[name])(callback)
        return callback

    return decorate


def finish(made: str, *next_words: str | os.PathLike[str], failed: dict[str, str] | None = None) -> None:
    """Name each failure, say what was made and what to type next, and exit with 1 if anything failed."""
    for file, cause in (failed or {}).items():
        log.error("Failed: %s: %s", file, cause)
    if failed:
        made += f" {count(len(failed), 'file')} failed."
    log.info("%s", made)
    if next_words:
        log.info("Next: muraldata %s", shell_join(*next_words))
    if failed:
        raise click.exceptions.Exit(1)


def by_split(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {split}" for split, number in counts.items())
