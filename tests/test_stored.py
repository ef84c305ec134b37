"""What earlier releases wrote must open for ever. The files in tests/stored are never regenerated."""

import json
import shutil

import pytest
import torch
from helpers import CPU, ROOT
from safetensors.torch import save_file

from muraldata import ShardDataset, augment, verify
from muraldata.models.checkpoints import Checkpoint

STORED = ROOT / "tests" / "stored"


def test_a_dataset_of_format_1_opens_whole(tmp_path):
    out = shutil.copytree(STORED / "dataset-1", tmp_path / "out")
    assert verify(out) == {}
    for split, sums in json.loads((STORED / "dataset-1-sums.json").read_text()).items():
        items = list(ShardDataset(out, split))
        assert {name: sum(int(item[name].sum()) for item in items) for name in sums} == sums
    assert augment(out, target=5, size=32, jobs=1).samples["train"] == 5


@pytest.mark.parametrize("model", ["muralnet", "scanet", "lite"])
def test_a_checkpoint_of_format_1_opens_whole(tmp_path, model):
    """Real ones are large, so only the metadata and each tensor's name and shape are stored."""
    stored = json.loads((STORED / f"checkpoint-1-{model}.json").read_text())
    tensors = {name: torch.ones(shape) for name, shape in stored["shapes"].items()}
    save_file(tensors, tmp_path / "best.safetensors", stored["metadata"])
    loaded = Checkpoint.open(tmp_path).model(CPU).state_dict()
    assert len(loaded) == len(tensors) and all((tensor == 1).all() for tensor in loaded.values())
