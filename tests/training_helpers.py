"""What the tests of training share."""

import csv
import signal

import pytest
from helpers import cli

from muraldata.models.checkpoints import Checkpoint
from muraldata.training.learner import Learner

QUICK = {"perceptual": "none", "crop": 32, "batch_size": 2, "val_pairs": 2, "device": "cpu", "jobs": 1}


def words(dataset, run, **options):
    """A train command. An option that is None is left out."""
    result = ["train"]
    for name, value in ({"shards": dataset, "run": run} | QUICK | options).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            result.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            result += [f"--{flag}", str(value)]
    return result


def stop_after(steps, command):
    """Run the command, and press Ctrl-C during the last of `steps`."""
    update = Learner.update

    def update_and_stop(self, stage, pixels, step, progress):
        if step == steps - 1:
            signal.raise_signal(signal.SIGINT)
        return update(self, stage, pixels, step, progress)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "update", update_and_stop)
        cli(*command, status=130)


def weights(run, part="model"):
    return Checkpoint.open(run / "last.safetensors").part(part)


def logged(run):
    with (run / "log.csv").open() as file:
        return list(csv.DictReader(file))
