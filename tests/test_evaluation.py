import json
import math

import numpy as np
import pytest
from helpers import CPU, DATA, box_mask, cli, needs_data, save
from scipy.linalg import sqrtm
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from muraldata import MuralError, ShardDataset, evaluate, export, paint, read_image, train
from muraldata.evaluation import metrics
from muraldata.evaluation.perceptual import Lpips
from muraldata.evaluation.statistics import fid, kid, mean_with_interval


@pytest.mark.parametrize("seed", range(3))
def test_psnr_and_ssim_agree_with_scikit_image(seed):
    truth = paint(seed, 80, 96)[0]
    result = (truth + np.random.default_rng(seed).normal(0, 4 + 9 * seed, truth.shape)).clip(0, 255).astype(np.uint8)
    hole = box_mask(truth.shape, (20, 20, 30, 40))
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    whole, by_pixel = structural_similarity(truth, result, **options)
    assert metrics.ssim(result, truth, hole) == pytest.approx((whole, by_pixel[hole].mean()), abs=1e-4)
    assert metrics.psnr(result, truth) == pytest.approx(peak_signal_noise_ratio(truth, result))
    assert metrics.psnr(result, truth, hole) == pytest.approx(peak_signal_noise_ratio(truth[hole], result[hole]))


@needs_data
def test_lpips_gives_the_check_values():
    try:
        lpips = Lpips(None, CPU)
    except MuralError:
        pytest.skip("VGG-16 cannot be downloaded")
    reference, *others = (lpips.see(read_image(DATA / f"lpips/ex_{name}.png")) for name in ("ref", "p0", "p1"))
    found = [lpips.distance(reference, other, np.ones((64, 64), bool))[0] for other in others]
    assert found == pytest.approx([0.5686, 0.4217], abs=1e-4)


def test_fid_follows_its_definition_and_kid_is_unbiased():
    a, b = np.random.default_rng(0).normal(size=(2, 400, 6))
    first, second = np.cov(2 * a.T + 1), np.cov(b.T)
    expected = np.square((2 * a + 1 - b).mean(axis=0)).sum() + np.trace(first + second - 2 * sqrtm(first @ second).real)
    assert fid(2 * a + 1, b) == pytest.approx(expected)
    assert abs(kid(a, b, np.arange(400))) < 0.03 and kid(a + 1, b, np.arange(400)) > 1


def test_more_pairs_of_the_same_sources_do_not_narrow_an_interval():
    values, sources = np.random.default_rng(0).normal(size=20), np.arange(20)
    once = mean_with_interval(values, sources, 0)
    assert mean_with_interval(values.repeat(6), sources.repeat(6), 0) == pytest.approx(once)
    assert once["high"] - once["low"] == pytest.approx(3.92 * values.std() / math.sqrt(20), rel=0.15)


def test_the_bundled_model_beats_telea_and_gains_from_lines_even_offline(dataset, tmp_path, offline):
    output = cli("evaluate", "--shards", dataset, "--json", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    psnr = {row["condition"]: row["overall"]["psnr"]["mean"] for row in scores["rows"]}
    assert psnr["intact"] > max(psnr["damaged"], psnr["none"]) and psnr["none"] > psnr[None]
    assert "Not computed: LPIPS, FID, KID" in output and f"n = {scores['pairs']}" in output
    assert scores["rows"][1]["gflop"] > 0 and len(scores["rows"][1]["buckets"]) == 6


def test_scores_do_not_depend_on_batch_size(dataset, vgg16_file):
    options = {"perceptual_weights": vgg16_file, "conditions": "intact", "limit": 2, "buckets": "10-20,40-50"}
    one, many = (evaluate(dataset, batch_size=size, **options)["rows"][1]["overall"] for size in (1, 3))
    for name in ("psnr", "ssim", "lpips", "lpips_hole", "colour_bias"):
        assert one[name]["mean"] == pytest.approx(many[name]["mean"], rel=1e-3)
    assert one["fid"] == pytest.approx(many["fid"], rel=1e-2)


def test_another_tools_results_are_scored_inside_the_holes_only(dataset, tmp_path):
    export(dataset, to=tmp_path / "pairs", only="test")
    for path in (tmp_path / "pairs/test/images").iterdir():
        hole = read_image(path.parents[1] / "masks" / path.name) > 0
        save(tmp_path / "theirs" / path.name, np.where(hole, read_image(path) ^ 4, 0))
    row = evaluate(dataset, results=tmp_path / "theirs", features="none")["rows"][1]
    assert row["overall"]["mse_hole"]["mean"] == 16 and row["overall"]["mse"]["mean"] < 8
    (tmp_path / "theirs" / path.name).unlink()
    assert path.stem in cli("evaluate", "--shards", dataset, "--results", tmp_path / "theirs", status=1)


def test_a_model_that_trained_on_the_test_sources_is_pointed_out(raw, dataset, tmp_path):
    run = train(dataset, model="lite", steps=1, perceptual="none", val_pairs=1)
    name = ShardDataset(dataset)[0]["source"]
    (tmp_path / "split.csv").write_text(f"{name},test\np07,val")
    cli("build-lines", raw, dataset, "--split", tmp_path / "split.csv")
    cli("augment", dataset, "--target", 6, "--size", 64, "--jobs", 1)
    assert "Not a fair score" in cli("evaluate", "--shards", dataset, "--checkpoint", run.best, "--features", "none")
