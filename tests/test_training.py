"""Runs: resuming, stopping, fine-tuning and several processes."""

import csv
import signal
import subprocess
import sys

import pytest
import torch
from helpers import CPU, cli, contents, stop_when

from muraldata import MuralError, train
from muraldata.models.checkpoints import Checkpoint
from muraldata.training.learner import Learner

QUICK = {"perceptual": "none", "crop": 32, "batch_size": 2, "val_pairs": 2, "device": "cpu", "jobs": 1}


def words(dataset, run, **options):
    given = {"shards": dataset, "run": run} | QUICK | options
    return ["train", *(str(word) for name, value in given.items() for word in ("--" + name.replace("_", "-"), value))]


def weights(run, part="model"):
    return Checkpoint.open(run / "last.safetensors").part(part)


def logged(run):
    with (run / "log.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("model", "steps", "how"),
    [("muralnet", 6, signal.SIGKILL), ("scanet", 6, signal.SIGINT), ("lite", 30, signal.SIGKILL)],
)
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(built, tmp_path, model, steps, how):
    cli(*words(built, tmp_path / "whole", model=model, steps=steps))
    command = words(built, tmp_path / "broken", model=model, steps=steps)
    status = stop_when((tmp_path / "broken/last.safetensors").exists, *command, "--save-minutes", 0, how=how)
    assert status == (130 if how == signal.SIGINT else -how)
    assert "Resuming at step" in cli(*command)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert len({row["stage"] for row in logged(tmp_path / "broken")}) == (1 if model == "lite" else 2)


def test_a_run_tells_its_length_and_leaves_a_log_previews_and_checkpoints(dataset, vgg16_file):
    options = {"model": "lite", "steps": 24, "perceptual": "vgg16", "perceptual_weights": vgg16_file}
    run = dataset / "run"
    assert "This will take about" in cli(*words(dataset, run, **options))
    assert {"l1", "content", "val_psnr"} <= {row["name"] for row in logged(run)}
    assert any(run.glob("previews/*.png")) and any(run.glob("tensorboard/events*"))
    best = Checkpoint.open(run)
    assert best.settings.model == "lite" and best.lines.threshold == 0.5 and best.model(CPU).guide == "lines"
    top = max(float(row["value"]) for row in logged(run) if (row["name"], row["stage"]) == ("val_psnr", "texture"))
    assert best.training["position"]["best_psnr"] == pytest.approx(top, abs=1e-3)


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


def test_two_ranks_learn_what_one_learns_from_the_same_batches(built, tmp_path):
    options = {"model": "scanet", "steps": 2, "precision": "fp32", "edge_weight": 0, "learning_rate": 0}
    options |= {"discriminator_rate": 0}  # so that Adam's first moments are the averaged gradients at equal weights
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "--", "muraldata", *words(built, tmp_path / "two", **options)]
    subprocess.run(command, check=True, timeout=240)
    cli(*words(built, tmp_path / "one", **options))
    two, one = (weights(tmp_path / run, "optimiser0") for run in ("two", "one"))
    assert two.keys() == one.keys()
    two, one = (torch.cat([v.flatten() for k, v in slots.items() if k.endswith("exp_avg")]) for slots in (two, one))
    assert (two - one).norm() < 1e-3 * one.norm()
