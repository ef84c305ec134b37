"""CUDA against the CPU. `make cuda` runs these."""

import numpy as np
import pytest
import torch
from helpers import box_mask, save

from muraldata import evaluate, paint, read_image, restore, train
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings
from muraldata.models.registry import BUILT_IN, model_spec
from muraldata.models.vgg import load_vgg
from muraldata.training.learner import Learner
from muraldata.training.ranks import Ranks
from muraldata.training.registry import make_recipe
from muraldata.training.settings import TrainSettings

pytestmark = pytest.mark.cuda


def test_half_precision_batches_draw_what_the_cpu_draws():
    images, settings = [paint(seed, 256, 256 + 50 * (seed % 2))[0] for seed in range(5)], LineSettings()
    cpu, gpu = (extract_lines(images, settings, load_network(settings, device)) for device in ("cpu", "cuda"))
    assert all((a != b).mean() < 2e-3 for a, b in zip(cpu, gpu, strict=True))


@pytest.mark.parametrize("model", BUILT_IN)
def test_a_step_never_waits_for_the_gpu(model, vgg16_file):
    """Only lite's texture stage is exempt: its patch search runs on the CPU by design."""
    if not torch.cuda.is_bf16_supported(including_emulation=False) and model == "lite":
        pytest.skip("in float16, GradScaler asks the GPU whether Muon may step")
    recipe = make_recipe(model_spec(model), TrainSettings(model=model), LineSettings())
    recipe.vgg = load_vgg("vgg16", vgg16_file, "")
    learner = Learner(recipe, Ranks(0, 1, torch.device("cuda", 0)))
    pixels = torch.randint(2, (2, 64, 64, 6), dtype=torch.uint8).pin_memory()
    for stage in recipe.stages():
        if (model, stage.name) == ("lite", "texture"):
            continue
        learner.start_stage(stage)
        learner.update(stage, pixels, 0, 0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            terms = learner.update(stage, pixels, 1, 0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert all(term.isfinite() for term in terms.values())


@pytest.mark.parametrize("model", BUILT_IN)
def test_a_model_trained_on_cuda_scores_the_same_on_the_cpu(dataset, model, vgg16_file):
    run = train(dataset, model=model, steps=6, batch_size=4, accumulate=2, perceptual_weights=vgg16_file)
    cpu, gpu = (evaluate(dataset, run.best, features="none", limit=1, device=device) for device in ("cpu", "cuda"))
    assert cpu["rows"][1]["overall"]["psnr"]["mean"] == pytest.approx(
        gpu["rows"][1]["overall"]["psnr"]["mean"], abs=0.1
    )


def test_restore_gives_the_cpus_picture_from_batches_of_windows(tmp_path):
    holes = box_mask((400, 900), *((100, left, 16, 16) for left in range(80, 800, 232)), (250, 400, 120, 120))
    image, mask = save(tmp_path / "a.png", paint(0, 400, 900)[0]), save(tmp_path / "m.png", holes)
    cpu, gpu = (restore(image, mask, tmp_path / f"{d}.png", device=d).outputs[0] for d in ("cpu", "cuda"))
    assert np.abs(read_image(cpu).astype(int) - read_image(gpu)).mean() < 0.1
