"""The command line, the demo and the examples."""

import dataclasses
import inspect
import re
import shlex
import subprocess
import sys
import typing

import click
import pytest
from helpers import ROOT, cli, paint_folder, save

import muraldata
from muraldata.base.settings import Settings
from muraldata.cli.main import main
from muraldata.dataset.settings import (
    AugmentSettings,
    BuildMasksSettings,
    BuildSettings,
    ExportSettings,
    ImportSettings,
    VerifySettings,
)
from muraldata.dataset.storage.options import FOR_ONE_RUN
from muraldata.editor.settings import EditSettings
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.restoration.settings import RestoreSettings
from muraldata.training.settings import TrainSettings
from muraldata.workflows.settings import DemoSettings
from muraldata.workflows.steps import STEPS


def test_help_and_a_rerun_load_no_heavy_library(raw, dataset):
    script = """
import sys
from muraldata.cli.main import main
from muraldata.editor.settings import EditSettings
for words in (["--help"], ["build-lines", *sys.argv[1:]], ["augment", sys.argv[2], "--target=100", "--size=64"]):
    main(words, standalone_mode=False)
main(["evaluate", "--shards", sys.argv[2], "--features=none", "--limit=1", "--buckets=1-10"], standalone_mode=False)
assert not {"torch", "albumentations", "kornia", "matplotlib"} & set(sys.modules)
"""
    muraldata.evaluate(dataset, features="none", limit=1, buckets="1-10")
    assert subprocess.run([sys.executable, "-c", script, raw, dataset]).returncode == 0


@pytest.mark.parametrize("name", main.commands)
def test_every_option_is_explained(name):
    assert all(option.help for option in main.commands[name].params if isinstance(option, click.Option))
    assert f" {name} " in cli(name, "--help")


@pytest.mark.parametrize(
    "line",
    [
        "augment",
        "augment --target 0",
        "train --steps 1 --minutes 1",
        "train --model lite --no-ccn",
        "evaluate --conditions x",
    ],
)
def test_bad_usage_exits_with_2(line):
    assert cli(*line.split(), status=2).startswith("Error: ")


def test_python_names_a_misspelt_option():
    with pytest.raises(TypeError, match="traget"):
        muraldata.augment("out", traget=5)


@pytest.mark.parametrize("name", main.commands)
def test_no_repeated_option_is_dropped(name):
    command = main.commands[name]
    for option in command.params:
        if not isinstance(option, click.Option):
            continue
        if option.multiple:
            words = [option.opts[0], "a", option.opts[0], "b"]
            assert command.make_context(name, words, resilient_parsing=True).params[option.name] == ("a", "b")
            continue
        spellings = option.opts + option.secondary_opts  # such as -o and --output, or --flip and --no-flip
        value = [] if option.is_flag else ["1"]
        output = cli(name, spellings[0], *value, spellings[-1], *value, status=2)
        assert f"{option.opts[-1]} is given 2 times" in output


FUNCTIONS = {
    "edit": ("edit", EditSettings),
    "augment": ("augment", AugmentSettings),
    "build-lines": ("build_lines", BuildSettings),
    "demo": ("demo", DemoSettings),
    "evaluate": ("evaluate", EvaluateSettings),
    "export": ("export", ExportSettings),
    "import": ("import_dataset", ImportSettings),
    "masks": ("build_masks", BuildMasksSettings),
    "report": ("write_report", Settings),
    "restore": ("restore", RestoreSettings),
    "run": ("run", Settings),
    "train": ("train", TrainSettings),
    "verify": ("verify", VerifySettings),
}
REMEMBERING = {step.name for step in STEPS if step.is_remembered}


@pytest.mark.parametrize("name", main.commands)
def test_a_function_has_the_parameters_and_defaults_of_its_settings_and_its_command(name):
    function_name, settings = FUNCTIONS[name]
    function = getattr(muraldata, function_name)
    parameters = inspect.signature(function).parameters
    options = {option.name: option for option in main.commands[name].params}
    fields = {field.name: field for field in dataclasses.fields(settings)}
    assert set(parameters) == set(options) >= set(fields)
    assert "Returns:" in function.__doc__ and function.__annotations__["return"]

    for parameter in parameters.values():
        assert parameter.annotation not in (parameter.empty, typing.Any), parameter.name
        assert re.search(rf"^ +{parameter.name}: \S", function.__doc__, re.M), parameter.name
        option = options[parameter.name]
        if parameter.name in fields:
            default = fields[parameter.name].default
            assert option.default == default, parameter.name
            is_remembered = name in REMEMBERING and parameter.name not in FOR_ONE_RUN
            if is_remembered:
                assert parameter.default is None, parameter.name
            elif parameter.default is parameter.empty:
                assert default is None, parameter.name
            else:
                assert parameter.default == default, parameter.name
        elif not option.required:
            given = main.commands[name].make_context(name, [], resilient_parsing=True).params[parameter.name]
            assert parameter.default == given, parameter.name


def test_names_stay_text_in_messages_and_in_the_next_command(tmp_path):
    raw = paint_folder(tmp_path / "raw", [0], 32)
    (raw / "\x1b[2Jbad.png").touch()
    output = cli("build-lines", raw, tmp_path / "my out; x", status=1)
    assert r"\x1b[2Jbad.png" in output and shlex.split(output.splitlines()[-1])[3] == str(tmp_path / "my out; x")


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_the_commands_and_links_in_the_docs_exist(page):
    text = page.read_text()
    code = "".join(text.split("```")[1::2]).replace("\\\n", "")
    for line in re.findall(r"^muraldata (.*)", code, re.M):
        name, *words = shlex.split(line, comments=True)
        assert main.commands[name].make_context(name, words)
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))


def test_the_demo_works_offline(tmp_path, offline):
    cli("demo", tmp_path, "--minutes", 0.01, "--paintings", 6, "--jobs", 1)
    assert muraldata.read_image(tmp_path / "demo.png").shape[1] > 1500 and (tmp_path / "report.html").exists()


def example(name, *words, cwd):
    done = subprocess.run([sys.executable, ROOT / "examples" / name, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_examples_run(tmp_path):
    assert "'train': 200" in example("build_dataset.py", paint_folder(tmp_path / "raw", range(4)), "out", cwd=tmp_path)
    first, *_, last = map(float, re.findall(r"loss (\S+)", example("own_training_loop.py", "out", cwd=tmp_path)))
    assert last < first
    image, lines = muraldata.paint(0, 64, 64)
    example("restore_scan.py", save(tmp_path / "a.png", image), save(tmp_path / "m.png", lines), cwd=tmp_path)
    assert (muraldata.read_image(tmp_path / "a-restored.tif") == image)[~lines].all()


def test_an_error_names_an_option_as_the_user_typed_it():
    assert "--batch-size must be at least 1" in cli("train", "--batch-size", 0, status=2)
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        muraldata.train(batch_size=0)
