"""`run`: the steps of a TOML file, in order. Each step skips what it has already done."""

import dataclasses
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from muraldata.base.errors import SettingError
from muraldata.base.files import PathLike, existing_file
from muraldata.base.messages import log
from muraldata.base.settings import DEFAULT_DATASET, flag_of, reject_unknown
from muraldata.models.settings import WithPlugins
from muraldata.workflows.dropped import resetting_dropped
from muraldata.workflows.steps import STEPS, State, Step

DEFAULT_FOLDERS = {"raw": "raw", "dataset": DEFAULT_DATASET}
Options = dict[str, Any]


@dataclass(frozen=True)
class Pipeline:
    folders: dict[str, str]
    steps: list[tuple[Step, Options]]


@dataclass(frozen=True)
class RunResult:
    """What `run` did.

    Attributes:
        dataset: The dataset folder.
        steps: The names of the steps that finished.
        failed: The cause for each file that failed.
    """

    dataset: Path
    steps: list[str]
    failed: dict[str, str]


def _options(step: Step, table: Any) -> Options:
    """A table's keys are the command's options, with dashes or underscores, or the function's parameters."""
    if not isinstance(table, dict):
        raise SettingError(f"{step.name} must be a table: [{step.name}].")
    parameter_of = {}
    for field in dataclasses.fields(step.settings):
        parameter_of[field.name.replace("_", "-")] = field.name
        parameter_of[flag_of(field)] = field.name
    options = {}
    for key, value in table.items():
        flag = key.replace("_", "-")
        reject_unknown([flag], parameter_of, f"[{step.name}] option")
        if parameter_of[flag] in options:
            raise SettingError(f"[{step.name}] gives {flag} twice, in two spellings. Give it once.")
        options[parameter_of[flag]] = value
    step.settings.parse(options)
    return options


def _tables(step: Step, content: dict[str, Any]) -> list[Any]:
    """[train] gives a step once, and [[train]] repeats it."""
    tables = content.get(step.name, [])
    if not isinstance(tables, list):
        return [tables]
    if step.is_remembered and len(tables) > 1:
        raise SettingError(f"Give [{step.name}] once: a second would replace the work of the first.")
    return tables


def _hand_on_plugins(steps: list[tuple[Step, Options]]) -> None:
    """`evaluate` needs the plug-ins of the models that were trained before it."""
    plugins: list[str] = []
    for step, options in steps:
        if issubclass(step.settings, WithPlugins):
            plugins += step.settings.parse(options).plugin
            if step.name == "evaluate":
                options["plugin"] = list(dict.fromkeys(plugins))


def _parse(content: dict[str, Any]) -> Pipeline:
    reject_unknown(content, [*DEFAULT_FOLDERS, *(step.name for step in STEPS)], "key")
    folders = {key: content.get(key, default) for key, default in DEFAULT_FOLDERS.items()}
    for key, folder in folders.items():
        if not folder or not isinstance(folder, str):
            raise SettingError(f"{key} must name a folder.")
    if "import" in content and "build-lines" in content:
        raise SettingError("Give [import] for a published set or [build-lines] for photographs, and not both.")
    steps = [(step, _options(step, table)) for step in STEPS for table in _tables(step, content)]
    _hand_on_plugins(steps)
    if not steps:
        raise SettingError("It needs at least one step, such as [build-lines].")
    return Pipeline(folders, steps)


def read_pipeline(path: Path) -> Pipeline:
    """Every option is checked, so that a slip does not show only after hours."""
    existing_file(path, "pipeline file")
    try:
        return _parse(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:  # which covers bad TOML, bad UTF-8 and bad settings
        raise SettingError(f"{path}: {error}") from None


def run(pipeline: PathLike, raw: PathLike | None = None, dataset: PathLike | None = None) -> RunResult:
    """Run the steps of a TOML file that are not yet done.

    Args:
        pipeline: The file. Paths in it are relative to the working folder. An option that was deleted from it
            since its last run goes back to its default.
        raw: The folder of photographs or the published set, in place of the file's `raw`.
        dataset: The dataset folder, in place of the file's `dataset`.

    Returns:
        The dataset folder, the finished steps, and the files that failed.
    """
    parsed = read_pipeline(Path(pipeline))
    state = State(raw=Path(raw or parsed.folders["raw"]), dataset=Path(dataset or parsed.folders["dataset"]))
    finished = []
    for step, options in parsed.steps:
        log.info("[%s]", step.name)
        with resetting_dropped(Path(pipeline), state.dataset, step, options) as all_options:
            step.run(state, all_options)
        if state.must_stop:
            break
        finished.append(step.name)
    return RunResult(state.dataset, finished, state.failed)
