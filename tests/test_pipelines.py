"""`run` and its TOML files."""

import json

import pytest
from helpers import ROOT, cli, contents, manifest_of, paint_folder, splits_of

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


def test_a_pipeline_runs_its_steps_and_then_skips_them(raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_bytes(PIPELINE.format(raw=raw).replace("\n", "\r\n").encode("utf-8-sig"))
    assert "Telea" in cli("run", "p.toml")
    before = contents(tmp_path)
    assert "already finished" in cli("run", "p.toml") and contents(tmp_path) == before
    (tmp_path / "out/evaluation/scores.json").write_text("")
    assert "Telea" in cli("run", "p.toml") and contents(tmp_path) == before


@pytest.mark.parametrize(("right", "wrong"), [("limit", "limt"), ("[train]", "[trian]"), ("= 30", "= '30'")])
def test_a_slip_in_a_pipeline_stops_it_before_any_work(raw, tmp_path, right, wrong):
    (tmp_path / "p.toml").write_text(PIPELINE.format(raw=raw).replace(right, wrong))
    assert wrong.strip("[]= ") in cli("run", tmp_path / "p.toml", "--dataset", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.toml")), ids=lambda path: path.name)
def test_the_shipped_pipelines_are_valid(path):
    assert read_pipeline(path).steps


def test_a_pipeline_that_wrote_the_report_does_not_suggest_it(dataset, tmp_path):
    (tmp_path / "p.toml").write_text("[report]")
    said = cli("run", tmp_path / "p.toml", "--dataset", dataset)
    assert "report.html" in said and "Next:" not in said


def test_keys_are_the_commands_options_in_either_spelling_and_none_is_dropped(tmp_path):
    path = tmp_path / "p.toml"
    path.write_text("[masks]\nfrom = 'theirs'\nonly-test = true\nper_bucket = 5")
    assert read_pipeline(path).steps[0][1] == {"from_dir": "theirs", "only_test": True, "per_bucket": 5}
    path.write_text("[masks]\nper-bucket = 4\nper_bucket = 5")
    assert "per-bucket twice" in cli("run", path, status=2)


def test_a_key_that_is_deleted_goes_back_to_its_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paint_folder(tmp_path / "raw", range(3), 64)
    (tmp_path / "split.csv").write_text("p00,test\np01,val\np02,train")
    pipeline = tmp_path / "p.toml"
    pipeline.write_text("[build-lines]\njobs = 1\nthreshold = 0.2\nsplit = 'split.csv'")
    cli("run", pipeline)
    assert manifest_of(tmp_path / "out")["settings"]["lines"]["threshold"] == 0.2

    pipeline.write_text("[build-lines]")
    (tmp_path / "split.csv").unlink()
    assert "threshold is no longer in the pipeline" in cli("run", pipeline)
    cli("build-lines", "raw", "plain", "--jobs", 1)
    assert contents(tmp_path / "out/lines") == contents(tmp_path / "plain/lines")
    assert "no longer" not in cli("run", pipeline)


def test_a_pipeline_leaves_alone_the_options_that_it_never_gave(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paint_folder(tmp_path / "raw", range(2), 64)
    paint_folder(tmp_path / "raw/cave", [2], 64)
    (tmp_path / "split.csv").write_text("p00,train\np01,val\ncave,test")
    (tmp_path / "first.toml").write_text("[build-lines]\nsplit = 'split.csv'")
    (tmp_path / "second.toml").write_text("[build-lines]")
    cli("run", "first.toml")
    paint_folder(tmp_path / "raw/cave", [3, 4], 64)
    cli("run", "second.toml")
    assert [split for name, split in splits_of(tmp_path / "out").items() if "cave" in name] == ["test"] * 3


PLUGIN = """
import torch, muraldata

@muraldata.register_model("grey")
class Grey(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 1)

    def forward(self, image, mask, lines):
        return self.conv(image).sigmoid()
"""


def test_evaluate_scores_every_model_that_the_pipeline_trained(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grey.py").write_text(PLUGIN)
    train = "[[train]]\nsteps = 1\nperceptual = 'none'\nval-pairs = 1\n"
    evaluate = "[evaluate]\nfeatures = 'none'\nlimit = 1\nbuckets = '1-10'\nconditions = 'none'\njson = 's.json'"
    (tmp_path / "p.toml").write_text(f"{train}model = 'lite'\n{train}model = 'grey'\nplugin = 'grey.py'\n{evaluate}")
    cli("run", "p.toml", "--dataset", dataset)
    assert [row["method"] for row in json.loads((tmp_path / "s.json").read_text())["rows"]] == ["Telea", "lite", "grey"]
    assert "Kept the scores of 3 rows" in cli("run", "p.toml", "--dataset", dataset)
