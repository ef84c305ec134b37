"""The command line, pipelines, the demo and the examples."""

import re
import shlex
import subprocess
import sys

import click
import pytest
from helpers import ROOT, cli, contents, paint_folder, save

import muraldata
from muraldata.cli.main import main
from muraldata.workflows.pipeline import read_pipeline

PIPELINE = """
raw = '{raw}'
[build-lines]
[augment]
target = 30
size = 64
jobs = 1
[train]
model = "lite"
steps = 2
perceptual = "none"
val-pairs = 1
[evaluate]
features = "none"
limit = 1
"""


def test_help_and_a_rerun_load_no_heavy_library(raw, dataset):
    script = """
import sys
from muraldata.cli.main import main
for words in (["--help"], ["build-lines", *sys.argv[1:]], ["augment", sys.argv[2], "--target=100", "--size=64"]):
    main(words, standalone_mode=False)
assert not {"torch", "albumentations", "kornia", "matplotlib"} & set(sys.modules)
"""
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


def test_python_names_the_setting_that_was_meant():
    with pytest.raises(ValueError, match="Did you mean 'target'"):
        muraldata.augment("out", traget=5)


def test_names_stay_text_in_messages_and_in_the_next_command(tmp_path):
    raw = paint_folder(tmp_path / "raw", [0], 32)
    (raw / "\x1b[2Jbad.png").touch()
    output = cli("build-lines", raw, tmp_path / "my out; x", status=1)
    assert r"\x1b[2Jbad.png" in output and shlex.split(output.splitlines()[-1])[3] == str(tmp_path / "my out; x")


def test_a_pipeline_runs_its_steps_and_then_skips_them(raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_bytes(PIPELINE.format(raw=raw).replace("\n", "\r\n").encode("utf-8-sig"))
    assert "Telea" in cli("run", "p.toml")
    before = contents(tmp_path)
    assert "already finished" in cli("run", "p.toml") and contents(tmp_path) == before


@pytest.mark.parametrize(("right", "wrong"), [("limit", "limt"), ("[train]", "[trian]"), ("= 30", "= '30'")])
def test_a_slip_in_a_pipeline_stops_it_before_any_work(raw, tmp_path, right, wrong):
    (tmp_path / "p.toml").write_text(PIPELINE.format(raw=raw).replace(right, wrong))
    assert wrong.strip("[]= ") in cli("run", tmp_path / "p.toml", "--dataset", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.toml")), ids=lambda path: path.name)
def test_the_shipped_pipelines_are_valid(path):
    assert read_pipeline(path).steps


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
