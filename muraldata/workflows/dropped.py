"""Options that were deleted from a pipeline file since it last ran on a dataset.

A dataset keeps each option until it is given again, so deleting a key would otherwise change nothing. A pipeline takes
back only what it once gave itself: an option from the command line or from another file, such as a split, stays.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from muraldata.base.files import read_json, write_json
from muraldata.base.messages import log
from muraldata.base.settings import flag_of, value_type
from muraldata.dataset.storage.manifest import is_dataset
from muraldata.dataset.storage.options import FOR_ONE_RUN
from muraldata.workflows.steps import Step

RECORD_FILE = ".muraldata-pipelines.json"  # for each file and step, the names of the options that it gave


def _read_record(dataset: Path) -> dict[str, list[str]]:
    path = dataset / RECORD_FILE
    if not path.exists():
        return {}
    return read_json(path, "Delete it. Options that were removed from a pipeline file before now will then stay set.")


def _defaults(step: Step, names: set[str]) -> dict[str, Any]:
    """The values that take those options back."""
    values = {}
    for field in dataclasses.fields(step.settings):
        if field.name in names:
            log.info("%s is no longer in the pipeline, so it goes back to its default.", flag_of(field))
            is_unset_text = field.default is None and value_type(field) is str
            values[field.name] = "none" if is_unset_text else field.default
    return values


@contextlib.contextmanager
def resetting_dropped(pipeline: Path, dataset: Path, step: Step, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The options to run the step with: those stated, and the defaults of those that the file stated last time."""
    if not step.is_remembered:
        yield options
        return
    # Relative, so that it holds when the project is moved.
    entry = f"{Path(os.path.relpath(pipeline.resolve(), dataset.resolve())).as_posix()} [{step.name}]"
    record = _read_record(dataset)
    stated = set(options) - FOR_ONE_RUN
    dropped = set(record.get(entry, [])) - stated
    try:
        yield _defaults(step, dropped) | options
        dropped.clear()  # but after a failure, they must be taken back again
    finally:
        names = sorted(stated | dropped)
        if names != record.get(entry, []) and is_dataset(dataset):
            write_json(dataset / RECORD_FILE, record | {entry: names})
