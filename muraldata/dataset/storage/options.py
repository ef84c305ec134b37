"""A dataset remembers how it was built: each option of a command holds until it is given again."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from muraldata.base.errors import MuralError
from muraldata.base.messages import log
from muraldata.base.settings import Settings, flag_of, is_repeatable
from muraldata.base.shell import shell_join
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.migrations import NAMED_WEIGHTS

SettingsType = TypeVar("SettingsType", bound=Settings)

FOR_ONE_RUN = frozenset({"jobs", "device", "scheduler", "preview", "to"})  # they decide no content
PATH_OPTIONS = frozenset({"lines", "damage", "split", "weights", "transforms", "from_dir"})
TAKE_BACK = ("none", "")  # as the value of an option that is unset by default


def _is_path(name: str, value: Any) -> bool:
    return name in PATH_OPTIONS and value is not None and not (name == "weights" and value in NAMED_WEIGHTS)


def _as_typed(field: dataclasses.Field[Any], value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(_as_typed(field, one) for one in value)
    if isinstance(value, bool):
        return f"--{flag_of(field)}" if value else f"--no-{flag_of(field)}"
    return f"--{flag_of(field)} {shell_join(value)}"


def _kept_value(manifest: Manifest, command: str, field: dataclasses.Field[Any], stored: Any) -> Any:
    if not _is_path(field.name, stored):
        return tuple(stored) if is_repeatable(field) else stored
    if path := manifest.locate(field.name):
        return str(path)
    raise MuralError(
        f"{manifest.folder} was made by {command} with {_as_typed(field, stored)}, which cannot be found now. "
        f"Give {command} that option again, or {_as_typed(field, field.default or 'none')} to do without."
    )


def _value_to_store(manifest: Manifest, name: str, value: Any) -> Any:
    """Of a path, the manifest gets only the last part, and `locations` the whole."""
    manifest.locations.pop(name, None)
    if not _is_path(name, value):
        return value
    path = Path(value).resolve()
    places = [str(path)]  # holds if the dataset is moved alone
    if path.drive == manifest.folder.resolve().drive:
        places.insert(0, os.path.relpath(path, manifest.folder.resolve()))  # holds if both are moved together
    manifest.locations[name] = places
    return path.name


def _takes_back(field: dataclasses.Field[Any], value: Any) -> bool:
    if is_repeatable(field):
        return all(one in TAKE_BACK for one in value)
    return field.default is None and value in TAKE_BACK


def recall(
    manifest: Manifest, command: str, settings_class: type[SettingsType], given: Mapping[str, Any]
) -> SettingsType:
    """The settings of this run: those given, else those of the command's last run, else the defaults.

    Says what was kept. The manifest remembers the result once it is saved.
    """
    fields = {field.name: field for field in dataclasses.fields(settings_class)}
    stored = manifest.options.get(command, {})
    kept = {
        name: _kept_value(manifest, command, field, stored[name])
        for name, field in fields.items()
        if name in stored and name not in given
    }
    values = dict(kept)
    for name, value in given.items():
        values[name] = fields[name].default if _takes_back(fields[name], value) else value
    settings = settings_class.parse(values)

    if shown := [_as_typed(fields[name], value) for name, value in kept.items() if value != fields[name].default]:
        log.info("Kept from the last %s: %s", command, " ".join(shown))
    manifest.options[command] = {
        name: _value_to_store(manifest, name, value)
        for name, value in sorted(values.items())
        if name not in FOR_ONE_RUN
    }
    return settings
