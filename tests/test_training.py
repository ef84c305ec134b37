"""Runs: resuming, stopping, fine-tuning and several processes."""

import json
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from helpers import CPU, cli, contents, stop_when
from training_helpers import QUICK, logged, stop_after, weights, words

from muraldata import MuralError, train
from muraldata.dataset.storage.manifest import Manifest
from muraldata.models.checkpoints import BUNDLED, Checkpoint, save_checkpoint
from muraldata.training.learner import Learner
from muraldata.training.validation import Validation


@pytest.fixture(scope="module")
def finished_once(built, tmp_path_factory):
    dataset = shutil.copytree(built, tmp_path_factory.mktemp("finished") / "out")
    return train(dataset, model="lite", steps=2, **QUICK).run


@pytest.fixture
def finished(finished_once, tmp_path):
    """The folder of a run of two steps, inside its dataset."""
    return shutil.copytree(finished_once.parents[1], tmp_path / "out") / "runs" / finished_once.name


def rerun(run, status=0, **options):
    return cli(*words(run.parents[1], None, model="lite", steps=2, **options), status=status)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(built, tmp_path):
    cli(*words(built, tmp_path / "whole", model="lite", steps=12))
    command = words(built, tmp_path / "broken", model="lite", steps=12)
    assert stop_when((tmp_path / "broken/last.safetensors").exists, *command, "--save-minutes", 0) == -signal.SIGKILL
    assert "Resuming at step" in cli(*command)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)


@pytest.mark.parametrize(("model", "stages"), [("muralnet", ["structure", "colour"]), ("scanet", ["coarse", "fine"])])
def test_a_stopped_run_resumes_exactly_and_its_first_stage_never_passes_for_the_model(
    built, tmp_path, monkeypatch, model, stages
):
    falling = iter(range(100, 0, -1))  # so that the first stage scores best
    monkeypatch.setattr(Validation, "__call__", lambda *arguments: {"val_psnr": next(falling)})
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    cli(*words(built, whole, model=model, steps=4))
    command = words(built, broken, model=model, steps=4)
    stop_after(1, command)
    assert Checkpoint.open(broken / "last.safetensors").description()["unfinished_stage"] == stages[0]
    with pytest.raises(MuralError, match="last stage"):
        Checkpoint.open(broken)

    assert "Resuming at step 1" in cli(*command)
    torch.testing.assert_close(weights(broken), weights(whole), atol=0, rtol=0)
    assert list(dict.fromkeys(row["stage"] for row in logged(broken))) == stages
    best = Checkpoint.open(whole)
    assert best.training["position"]["stage"] == 1 and "unfinished_stage" not in best.description()


@pytest.mark.parametrize(("budget", "steps"), [({"steps": 2}, 2), ({"steps": 1}, 2), ({"epochs": 1e-3}, 2)])
def test_the_smallest_budget_still_trains_every_stage(built, tmp_path, vgg16_file, budget, steps):
    options = QUICK | budget | {"perceptual": "vgg16", "perceptual_weights": vgg16_file}
    assert train(built, run=tmp_path, model="lite", **options).steps == steps
    assert [row["stage"] for row in logged(tmp_path) if row["name"] == "l1"] == ["pixels", "texture"]


def test_a_run_tells_its_length_and_leaves_a_log_previews_and_checkpoints(dataset, vgg16_file):
    options = {"model": "lite", "steps": 24, "perceptual": "vgg16", "perceptual_weights": vgg16_file}
    run = dataset / "run"
    assert "This will take about" in cli(*words(dataset, run, **options))
    assert {"l1", "content", "val_psnr"} <= {row["name"] for row in logged(run)}
    assert any(run.glob("previews/*.png")) and any(run.glob("tensorboard/events*"))
    best = Checkpoint.open(run)
    assert best.model_name == "lite" and best.lines.threshold == 0.5 and best.model(CPU).guide == "lines"
    top = max(float(row["value"]) for row in logged(run) if (row["name"], row["stage"]) == ("val_psnr", "texture"))
    assert best.training["position"]["best_psnr"] == pytest.approx(top, abs=1e-3)


def test_a_checkpoint_knows_its_training_pictures_by_their_pixels_too(finished):
    manifest = Manifest.load(finished.parents[1])
    trained_on = set(Checkpoint.open(finished).training["trained_on"])
    seen = {name for name, source in manifest.sources.items() if source.identities <= trained_on}
    assert seen == set(manifest.names_in("train"))


def test_a_new_run_never_overwrites_another(dataset):
    first, second = (train(dataset, model="lite", steps=steps, **QUICK).run for steps in (1, 2))
    before = contents(first)
    assert "holds another run, with steps 1" in cli(*words(dataset, first, model="lite", steps=3), status=1)
    assert "already finished" in cli(*words(dataset, first, model="lite", steps=1))
    assert first != second and contents(first) == before


def test_fine_tuning_starts_from_the_given_weights(built, tmp_path):
    train(built, run=tmp_path / "a", model="lite", steps=1, init_from="bundled", learning_rate=0, **QUICK)
    torch.testing.assert_close(weights(tmp_path / "a"), Checkpoint.open("bundled").part("model"))
    with pytest.raises(MuralError, match="model lite"):
        train(built, run=tmp_path / "b", steps=1, init_from="bundled", **QUICK)


def test_fine_tuning_moves_the_weights_less_than_training_from_scratch_would(built, tmp_path):
    start = Checkpoint.open("bundled").part("model")["first.weight"]
    moved = []
    for rate in (None, 2e-3):
        run = train(
            built, run=tmp_path / str(rate), model="lite", steps=1, init_from="bundled", learning_rate=rate, **QUICK
        )
        moved.append((weights(run.run)["first.weight"] - start).norm())
    assert moved[1] / moved[0] == pytest.approx(20, rel=0.05)


def test_other_weights_behind_init_from_are_another_run(finished, tmp_path):
    start = shutil.copy(BUNDLED, tmp_path / "start.safetensors")
    options = QUICK | {"model": "lite", "steps": 1, "learning_rate": 0}
    dataset = finished.parents[1]
    first = train(dataset, init_from=start, **options).run
    assert train(dataset, init_from="bundled", **options).run == first  # the same weights by another name
    start.unlink()
    assert train(dataset, init_from=start, **options).run == first

    shutil.copy(finished / "best.safetensors", start)
    second = train(dataset, init_from=start, **options).run
    assert second != first
    torch.testing.assert_close(weights(second), Checkpoint.open(finished).part("model"))
    assert "other initial weights" in cli(*words(dataset, first, init_from=start, **options), status=1)
    assert str(tmp_path) not in json.dumps(Checkpoint.open(second).training)


def test_a_setting_at_its_default_or_free_to_change_restarts_no_run(finished):
    assert "already finished" in rerun(finished, config="heads=4", rough_lines=True, seed=0, accumulate=2)
    stored = json.loads((finished / "run.json").read_text())
    assert {name for name, value in stored.items() if value} == {
        "model", "samples", "steps", "batch_size", "crop", "perceptual",
    }  # fmt: skip


def test_a_finished_run_is_found_without_loading_pytorch(finished):
    code = f"""import sys, muraldata
assert muraldata.train({str(finished.parents[1])!r}, model="lite", steps=2, **{QUICK}).steps == 2
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_config_is_stored_whole_and_fine_tuning_keeps_it(built, tmp_path):
    options = QUICK | {"model": "lite", "steps": 1}
    first = train(built, run=tmp_path / "a", config=["widths=8,8,8,16", "region_trust=1"], **options)
    second = Checkpoint.open(train(built, run=tmp_path / "b", init_from=first.run, **options).best)
    assert second.changed_config == {"widths": [8, 8, 8, 16], "region_trust": 1.0}
    assert second.description()["heads"] == 4 and second.model(CPU).first.out_channels == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ccn": True}, "ccn is not a setting of lite"),
        ({"config": "depth=3"}, "depth is not a setting of lite. Its config has widths"),
        ({"config": "heads=many"}, "heads must be a value such as 4"),
        ({"config": "heads=0"}, "heads must be at least 1"),
        ({"config": "heads"}, "KEY=VALUE"),
        ({"model": "scanet", "scap_rounds": 1, "config": "scap-rounds=2"}, "given twice"),
        ({"model": "muralnet", "ccn": False, "attention": False}, "attention has no effect"),
        ({"model": "scanet", "one_stage": True}, "--one-stage is not a setting of scanet"),
        ({"model": "muralnet", "adversarial_weight": 0, "discriminator_rate": 1}, "--discriminator-rate has no effect"),
        ({"model": "muralnett"}, "Unknown model"),
        ({"plugin": "mine.py"}, "plugin has no effect"),
        ({"edge_weight": 1}, "--edge-weight is not a setting of lite"),
        ({"discriminator_rate": 1}, "--discriminator-rate has no effect"),
        ({"content_weight": 1}, "--content-weight has no effect"),
        ({"perceptual_weights": "vgg.safetensors"}, "--perceptual-weights has no effect"),
        ({"perceptual": "vgg19", "content_weight": 0}, "perceptual has no effect"),
        ({"one_stage": True}, "--one-stage has no effect"),
        ({"stage2_batch_size": 4}, "--stage2-batch-size has no effect"),
        ({"perceptual": "vgg16", "one_stage": True, "stage2_batch_size": 4}, "--batch-size has no effect"),
    ],
    ids=str,
)
def test_an_option_that_would_be_ignored_is_refused(built, tmp_path, offline, options, message):
    assert message in cli(*words(built, tmp_path / "run", **{"model": "lite", "steps": 1} | options), status=2)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("damage", [b"", b"\0\xff{", b"[]"])
def test_a_damaged_run_file_and_log_do_not_keep_a_run_from_resuming(finished, tmp_path, damage):
    command = words(finished.parents[1], run := tmp_path / "run", model="lite", steps=2)
    stop_after(1, command)
    (run / "run.json").write_bytes(damage)
    with (run / "log.csv").open("ab") as file:
        file.write(b"\n" + damage + b"\n1,pix")
    assert "another run, with steps 2" in cli(*words(finished.parents[1], run, model="lite", steps=3), status=1)
    assert "Resuming at step 1" in cli(*command)
    torch.testing.assert_close(weights(run), weights(finished), atol=0, rtol=0)
    assert [row["step"] for row in logged(run) if row["name"] == "l1"] == ["1", "2"]


def test_a_damaged_last_checkpoint_says_how_to_go_on_and_that_works(finished):
    expected = {name: tensor.clone() for name, tensor in weights(finished).items()}
    last = finished / "last.safetensors"
    last.write_bytes(last.read_bytes()[:100_000])
    assert "Delete it" in rerun(finished, status=1)
    last.unlink()
    rerun(finished)
    torch.testing.assert_close(weights(finished), expected, atol=0, rtol=0)


def test_a_run_that_was_saved_without_an_ema_resumes_from_its_weights(built, tmp_path):
    command = words(built, tmp_path, model="lite", steps=2, init_from="bundled", learning_rate=0)
    stop_after(1, command)
    last = Checkpoint.open(tmp_path / "last.safetensors")
    save_checkpoint(last.path, {"model": last.part("model")}, last.spec, last.lines, last.training)
    assert "Resuming at step 1" in cli(*command)
    torch.testing.assert_close(weights(tmp_path, "unaveraged"), Checkpoint.open("bundled").part("model"))


def test_a_lost_best_checkpoint_is_made_again_from_the_last(finished):
    (finished / "best.safetensors").write_bytes(b"")
    assert "Trained for 2 steps" in rerun(finished)
    torch.testing.assert_close(Checkpoint.open(finished).part("model"), weights(finished))


@pytest.mark.parametrize("files", [{"run.json": '{"mine": 1}'}, {"log.csv": "mine"}, {"run.json": "", "a.txt": ""}])
def test_a_folder_with_other_files_is_left_alone(built, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert "not a training run" in cli(*words(built, tmp_path, model="lite", steps=1), status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(built, tmp_path, monkeypatch):
    update = Learner.update

    def diverge(self, stage, pixels, step, progress):
        if step == 3:
            self.recipe.model.last.bias.data.fill_(float("nan"))
        return update(self, stage, pixels, step, progress)

    monkeypatch.setattr(Learner, "update", diverge)
    assert "not finite" in cli(*words(built, tmp_path, model="lite", steps=9, save_minutes=0), status=1)
    assert Checkpoint.open(tmp_path / "last.safetensors").training["position"]["step"] == 3
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())


def test_an_unreadable_shard_is_an_error_and_not_another_sample(dataset):
    for path in dataset.glob("shards/train-*"):
        path.write_bytes(path.read_bytes()[:5000])
    assert "muraldata verify" in cli(*words(dataset, dataset / "run", model="lite", steps=1), status=1)


def test_missing_vgg_weights_are_an_error_that_says_what_to_do(built, tmp_path, offline):
    assert "--perceptual none" in cli(*words(built, tmp_path, perceptual="vgg19", steps=1), status=1)


EVERY_DIVISOR = """
import torch
import muraldata
from muraldata.training.losses import edge_loss
from muraldata.training.recipes.default import DefaultRecipe

@muraldata.register_model("tiny")
class Tiny(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 9, padding=4)
        self.unused = torch.nn.Linear(2, 2)

    def forward(self, image, mask, lines):
        return self.conv(image)

@muraldata.register_recipe("tiny")
class WithEdges(DefaultRecipe):
    def _texture_losses(self, batch):
        edge = edge_loss(self.inpaint(batch), batch.edges * batch.mask, batch.hole_edge_share, 40)
        return super()._texture_losses(batch) | {"edge": edge}
"""


def test_two_ranks_learn_what_one_learns_from_the_same_batches(built, tmp_path, vgg16_file):
    (plugin := tmp_path / "tiny.py").write_text(EVERY_DIVISOR)
    options = {"model": "tiny", "plugin": plugin, "steps": 3, "batch_size": 6, "precision": "fp32"}
    options |= {"perceptual": "vgg16", "perceptual_weights": vgg16_file}
    options |= {"learning_rate": 0}  # so that Adam's first moments are the averaged gradients at equal weights
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = words(built, tmp_path / "two", accumulate=2, **options)
    subprocess.run([*torchrun, "--nproc-per-node=2", "-m", "--", "muraldata", *command], check=True, timeout=240)
    cli(*words(built, tmp_path / "one", **options))

    two, one = (weights(tmp_path / run, "optimiser0")["0.exp_avg"] for run in ("two", "one"))
    assert (two - one).norm() < 1e-3 * one.norm()
    two, one = (
        {row["name"]: float(row["value"]) for row in logged(tmp_path / run) if row["stage"] == "texture"}
        for run in ("two", "one")
    )
    assert two == pytest.approx(one, rel=1e-4) and min(one["l1"], one["content"], one["edge"]) > 0
