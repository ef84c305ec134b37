"""What earlier releases wrote must open for ever. The files in tests/stored are never regenerated."""

import json
import shutil

import pytest
import torch
from helpers import CPU, ROOT, cli
from safetensors.torch import save_file
from stored_weights import seeded_output, seeded_weights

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


@pytest.mark.parametrize("name", ["dataset-2", "dataset-2-imported"])
def test_a_dataset_of_format_2_opens_whole_with_its_damage(tmp_path, name):
    out = shutil.copytree(STORED / name, tmp_path / "out")
    assert verify(out) == {}
    for split, sums in stored_json(f"{name}-sums").items():
        items = list(ShardDataset(out, split))
        assert {layer: sum(int(item[layer].sum()) for item in items) for layer in sums} == sums
        assert not all(item["valid"].all() for item in items)


def stored_json(name):
    return json.loads((STORED / f"{name}.json").read_text())


@pytest.mark.parametrize("model", ["muralnet", "scanet", "lite"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_gives_the_output_that_it_gave_in_its_release(tmp_path, version, model):
    """Real ones are large, so only the metadata and each tensor's name and shape are stored."""
    stored = stored_json(f"checkpoint-{version}-{model}")
    save_file(seeded_weights(stored["shapes"], model), tmp_path / "best.safetensors", stored["metadata"])
    checkpoint = Checkpoint.open(tmp_path)
    expected = torch.tensor(stored_json(f"checkpoint-{version}-outputs")[model])
    torch.testing.assert_close(seeded_output(checkpoint.model(CPU)), expected, atol=1e-4, rtol=0)
    assert checkpoint.changed_config == {} and checkpoint.unfinished_stage is None


def test_a_stopped_run_of_format_1_resumes_under_the_same_command(tmp_path):
    stored = stored_json("run-1-scanet")  # stopped after the last step of its first stage
    out = shutil.copytree(STORED / "dataset-1", tmp_path / "out")
    (run := out / "runs" / stored["folder"]).mkdir(parents=True)
    (run / "run.json").write_text(json.dumps(stored["run.json"]))
    (run / "log.csv").write_text(stored["log.csv"])
    tensors = seeded_weights({k: v for k, v in stored["shapes"].items() if not k.startswith("optimiser")}, "scanet")
    save_file(
        {k: v for k, v in tensors.items() if k.startswith("model.")}, run / "best.safetensors", stored["best_metadata"]
    )
    tensors |= {k: torch.ones(shape) for k, shape in stored["shapes"].items() if k not in tensors}
    save_file(tensors, run / "last.safetensors", stored["metadata"])
    assert Checkpoint.open(run).description()["unfinished_stage"] == "coarse"

    options = "--model scanet --steps 6 --scap-rounds 1 --perceptual none --batch-size 1 --val-pairs 1 --device cpu"
    assert "Resuming at step 3" in cli("train", "--shards", out, *options.split())
    assert list(out.glob("runs/*")) == [run]
    best = Checkpoint.open(run)
    assert best.unfinished_stage is None and best.training["position"]["step"] > 3
    assert best.changed_config == {"scap_rounds": 1, "sketch_sampling": "max"}
    assert torch.equal(best.part("model")["g1.0.conv.weight"], tensors["model.g1.0.conv.weight"])
