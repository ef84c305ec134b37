"""A user's own network: training, resuming, scoring and restoring, and what their mistakes look like."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import CPU, ROOT, box_mask, cli, save
from training_helpers import QUICK, logged, stop_after, weights, words

from muraldata import MuralError, paint, read_image, train
from muraldata.models import registry
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.plugins import load_plugins

EXAMPLE = ROOT / "examples" / "own_model.py"
IMPORTS = "import torch\nfrom torch import nn\nimport muraldata\n"
AWKWARD = """
@muraldata.register_model("mine")
class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Sequential(nn.Conv2d(5, 8, 3, padding=1), nn.BatchNorm2d(8)).requires_grad_(False).eval()
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Dropout(0.5))
        self.head = nn.LazyConv2d(3, 1)
        self.unused = nn.Conv3d(1, 1, 2)
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.register_buffer("order", torch.tensor([7, 1000003]))

    def forward(self, image, mask, lines):
        assert not (image * mask).any()
        x = self.body(self.frozen(torch.cat([image, mask.mul_(2), lines], dim=1)))
        return self.gain * self.head(x.view(len(x), -1).view_as(x))
"""
SIMPLE = """
@muraldata.register_model("mine")
class Mine(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 1)

    def forward(self, image, mask, lines):
        return super().forward(image)
"""
WITH_CONFIG_AND_RECIPE = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Config:
    start: float = 0.0
    signs: tuple[int, ...] = (1, 1, 1)

@muraldata.register_model("mine", config=Config)
class Flat(nn.Module):
    guide = "sketch"

    def __init__(self, config):
        super().__init__()
        self.colour = nn.Parameter(config.start * torch.tensor(config.signs))

    def forward(self, image, mask, lines):
        return self.colour.view(3, 1, 1).expand_as(image)

@muraldata.register_recipe("mine")
class Brighten(muraldata.Recipe):
    learning_rate = 0.125
    ema_decay = 0

    def losses(self, batch):
        return {"darkness": -self.model.network.colour.sum()}

    def optimizers(self):
        return [torch.optim.SGD(self.model.parameters(), self.learning_rate, momentum=0.5)]

    def lr_schedule(self, progress, step):
        return 1
"""


@pytest.fixture(autouse=True)
def forget_plugins():
    def forget():
        for name in set(registry.model_names()) - set(registry.BUILT_IN):
            del registry._ENTRIES[name]

    yield forget
    forget()


@pytest.fixture
def plugin(tmp_path):
    def write(code):
        (tmp_path / "mine.py").write_text(IMPORTS + code)
        return tmp_path / "mine.py"

    return write


def test_the_example_learns_is_scored_and_restores_at_any_size(dataset, tmp_path, forget_plugins):
    run = tmp_path / "run"
    command = words(dataset, run, model="small-unet", plugin=EXAMPLE, steps=150, learning_rate=0.01, val_pairs=6)
    assert f"--plugin {EXAMPLE}" in cli(*command)
    psnrs = [float(row["value"]) for row in logged(run) if row["name"] == "val_psnr"]
    assert psnrs[-1] > psnrs[0] + 1

    forget_plugins()
    image, mask = paint(0, 75, 101)[0], box_mask((75, 101), (20, 30, 21, 33))
    restore = ["restore", save(tmp_path / "a.png", image), "--mask", save(tmp_path / "m.png", mask)]
    restore += ["--checkpoint", run, "-o", tmp_path / "b.png"]
    assert "--plugin FILE.py" in cli(*restore, status=1)
    cli(*restore, "--plugin", EXAMPLE)
    restored = read_image(tmp_path / "b.png")
    assert np.array_equal(restored[~mask], image[~mask]) and (restored[mask] != image[mask]).any()

    forget_plugins()
    evaluate = ["evaluate", "--shards", dataset, "--checkpoint", run, "--features", "none", "--limit", 1, "--jobs", 1]
    cli(*evaluate, "--plugin", EXAMPLE, "--json", tmp_path / "scores.json")
    row = json.loads((tmp_path / "scores.json").read_text())["rows"][-1]
    assert row["model"] == "small-unet" and row["overall"]["psnr"]["mean"] > 20


def test_a_run_is_another_once_a_file_that_the_plugin_imports_changes(dataset, tmp_path, plugin, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_blocks.py").write_text("def late():\n    import my_constants")
    constants = tmp_path / "my_constants.py"
    options = QUICK | {"model": "mine", "plugin": plugin("import my_blocks\n" + SIMPLE), "steps": 1}
    runs = []
    for text in ("GAIN = 1", "GAIN = 1  # a comment", "GAIN = 2"):
        constants.write_text(text)
        runs.append(train(dataset, **options).run)
    assert runs[0] == runs[1] != runs[2]


def test_scores_are_kept_until_a_file_that_the_plugin_imports_changes(dataset, tmp_path, plugin, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    helper = tmp_path / "my_layers/tone.py"
    helper.parent.mkdir()
    helper.write_text("GREY = 0.5")
    code = SIMPLE.replace("forward(image)", "forward(image) * 0 + GREY")
    file = plugin("from my_layers.tone import GREY\n" + code)
    run = tmp_path / "run"
    cli(*words(dataset, run, model="mine", plugin=file, steps=1))

    def score_in_a_new_session():
        del sys.modules["my_layers.tone"], sys.modules["my_layers"]
        options = ["--features", "none", "--limit", 1, "--buckets", "10-20", "--conditions", "none", "--jobs", 1]
        options += ["--baselines", "none", "--json", tmp_path / "s.json"]
        said = cli("evaluate", "--shards", dataset, "--checkpoint", run, "--plugin", file, *options)
        return said, json.loads((tmp_path / "s.json").read_text())["rows"][0]["overall"]["psnr"]["mean"]

    _, grey_psnr = score_in_a_new_session()
    assert "Kept the scores" in score_in_a_new_session()[0]
    helper.write_text("GREY = 0.0")
    assert score_in_a_new_session()[1] < grey_psnr


def test_batch_norm_dropout_and_frozen_layers_train_and_resume_exactly(built, tmp_path, plugin):
    options = {"model": "mine", "plugin": plugin(AWKWARD), "steps": 5}
    whole, broken, untrained = tmp_path / "whole", tmp_path / "broken", tmp_path / "untrained"
    cli(*words(built, whole, **options))
    stop_after(2, words(built, broken, **options))
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert "Resuming at step 2" in cli(*words(built, broken, **options))
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(weights(broken), weights(whole), atol=0, rtol=0)

    cli(*words(built, untrained, **options | {"steps": 1, "learning_rate": 0}))
    before, after = weights(untrained), weights(whole)
    moved = {name.split(".")[1] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"body", "head", "gain"}
    live = weights(whole, "unaveraged")
    assert torch.equal(after["network.body.1.running_mean"], live["network.body.1.running_mean"])
    assert after["network.body.1.num_batches_tracked"] == 5 and after["network.gain"] != live["network.gain"]

    image, mask = paint(0, 33, 47)[0], box_mask((33, 47), (5, 5, 9, 9))
    model = Checkpoint.open(whole).model(CPU)
    first, second = (model.inpaint([picture], [mask], [mask])[0] for picture in (image, image * ~mask[..., None]))
    assert np.array_equal(first, second) and np.array_equal(first[~mask], image[~mask])


def test_a_model_may_have_its_own_config_and_recipe(built, tmp_path, plugin, offline):
    options = {"model": "mine", "plugin": plugin(WITH_CONFIG_AND_RECIPE), "steps": 2, "perceptual": None}
    command = [*words(built, tmp_path / "run", **options), "--config", "start=1", "--config", "signs=1,0,-1"]
    stop_after(1, command)
    assert cli(*command).endswith("--features none\n")  # the recipe used no VGG, so the next command downloads none
    last = Checkpoint.open(tmp_path / "run/last.safetensors")
    assert last.description() == {"model": "mine", "start": 1.0, "signs": [1, 0, -1]}
    model = last.model(CPU)
    assert model.guide == "sketch" and (model.network.colour - 0.125 * (1 + 1.5)).tolist() == [1, 0, -1]
    assert "darkness" in {row["name"] for row in logged(tmp_path / "run")}
    assert "--l1-weight is not a setting" in cli(*words(built, tmp_path / "b", l1_weight=2, **options), status=2)


def test_other_code_is_another_run_but_a_comment_is_not(dataset, plugin):
    def run_of(code):
        return train(dataset, model="mine", plugin=plugin(code), steps=1, **QUICK).run

    first = run_of(SIMPLE)
    assert run_of(SIMPLE + "\n# a note\n") == first
    assert run_of(SIMPLE.replace("forward(image)", "forward(1 - image)")) != first


def test_a_checkpoint_imports_nothing_and_says_that_it_needs_a_plugin(built, tmp_path, plugin, forget_plugins):
    best = train(built, run=tmp_path / "run", model="mine", plugin=plugin(SIMPLE), steps=1, **QUICK).best
    forget_plugins()
    checkpoint = Checkpoint.open(best)
    assert checkpoint.description() == {"model": "mine"} and "mine.py" not in json.dumps(checkpoint.training)
    with pytest.raises(MuralError, match=r"model 'mine'.*--plugin FILE\.py"):
        checkpoint.model(CPU)
    load_plugins([plugin(SIMPLE.replace("3, 3, 1", "3, 3, 3"))])
    with pytest.raises(MuralError, match="other names or sizes"):
        checkpoint.model(CPU)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Mine(nn.Conv2d):", "class Mine(nn.Conv2d)", "SyntaxError"),
        ("nn.Conv2d", "nn.Conv2D", "failed at line 6 of"),
        ("(nn.Conv2d)", "", "must be a subclass of torch.nn.Module"),
        ('("mine")', "", '@register_model("mine")'),
        ('"mine"', '"lite"', "name of a built-in model"),
        ("__init__(self)", "__init__(self, width)", "Building the model mine failed"),
        ("forward(image)", "forward(mask)", "The model mine failed at line 11 of"),
        ("forward(image)", "forward(image)[:, :, 1:]", "N x 3 x H x W tensor, not (1, 3, 95, 160)"),
        ("forward(image)", "forward(image), mask", "not a tuple"),
        ("forward(image)", "forward(image).detach()", "Training the model mine failed"),
        ("3, 3, 1)", "3, 3, 1); self.requires_grad_(False)", "no parameters to train"),
    ],
)
def test_a_mistake_in_a_plugin_gives_a_message(built, tmp_path, plugin, old, new, message):
    file = plugin(SIMPLE.replace(old, new))
    assert message in cli(*words(built, tmp_path / "run", model="mine", plugin=file, steps=1), status=1)


def test_a_deep_network_is_told_at_once_to_set_its_multiple_and_then_takes_any_size(built, tmp_path, plugin):
    deep = SIMPLE.replace(
        "(image)", "(nn.functional.interpolate(nn.functional.avg_pool2d(image, 64), scale_factor=64))"
    )
    command = words(built, tmp_path / "run", model="mine", plugin=plugin(deep), steps=1)
    assert "multiple_px, which is 32" in cli(*command, status=1) and not (tmp_path / "run").exists()
    plugin(deep + "    multiple_px = 64\n")
    cli(*command)
    layer = torch.ones(1, 1, 70, 9)
    assert Checkpoint.open(tmp_path / "run").model(CPU)(torch.rand(1, 3, 70, 9), layer, layer).shape == (1, 3, 70, 9)


def test_a_wrong_model_name_lists_those_of_the_plugin(built, tmp_path, plugin):
    assert "mine" in cli(*words(built, tmp_path / "run", model="mien", plugin=plugin(SIMPLE)), status=2)


def test_a_new_file_in_the_networks_folder_is_a_built_in_model_with_the_default_recipe(tmp_path):
    (tmp_path / "mine.py").write_text(IMPORTS + SIMPLE)
    code = f"""
import sys
from muraldata.models import networks
networks.__path__.append({str(tmp_path)!r})
from muraldata.training.settings import TrainSettings
TrainSettings(model="mine")
assert "torch" not in sys.modules
from muraldata.training.registry import recipe_class_of
assert recipe_class_of("mine").__name__ == "DefaultRecipe"
"""
    subprocess.run([sys.executable, "-c", code], check=True)
