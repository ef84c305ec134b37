"""The scores and statistics of `evaluate`, against their definitions."""

import math

import cv2
import numpy as np
import pytest
from helpers import CPU, DATA, box_mask, needs_data
from scipy.linalg import sqrtm
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from muraldata import MuralError, paint, read_image
from muraldata.evaluation import metrics
from muraldata.evaluation.cases import Case
from muraldata.evaluation.networks import Networks
from muraldata.evaluation.perceptual import Lpips
from muraldata.evaluation.scorer import Scorer, Truth
from muraldata.evaluation.statistics import fid, kid, mean_with_interval
from muraldata.evaluation.store import KeptScores, PairScore
from muraldata.evaluation.summary import add_differences, summarise
from muraldata.lines.settings import LineSettings


def noisy(picture, sigma, seed=0):
    return (picture + np.random.default_rng(seed).normal(0, sigma, picture.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_psnr_and_ssim_agree_with_scikit_image(seed):
    truth = paint(seed, 80, 96)[0]
    result = noisy(truth, 4 + 9 * seed, seed)
    hole = box_mask(truth.shape, (20, 20, 30, 40))
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    whole, by_pixel = structural_similarity(truth, result, **options)
    expected = (whole, by_pixel[hole].mean())
    assert metrics.ssim(result, truth, hole, np.ones_like(hole)) == pytest.approx(expected, abs=1e-4)
    assert metrics.psnr(result, truth) == pytest.approx(peak_signal_noise_ratio(truth, result))
    assert metrics.psnr(result, truth, hole) == pytest.approx(peak_signal_noise_ratio(truth[hole], result[hole]))


def test_detail_is_the_share_of_fine_contrast_inside_the_holes():
    truth = noisy(paint(0, 80, 96)[0], 6)
    result = cv2.blur(truth, (2, 2))
    hole = box_mask(truth.shape, (20, 20, 30, 40))

    def fine_contrast(picture):
        fine = picture - gaussian_filter(picture.astype(float), (1.5, 1.5, 0))
        return np.median(np.abs(fine[23:47, 23:57]))

    assert metrics.detail(result, truth, hole) == pytest.approx(fine_contrast(result) / fine_contrast(truth), rel=1e-4)
    assert math.isnan(metrics.detail(result, truth, box_mask(truth.shape, (20, 20, 6, 40))))
    assert math.isnan(metrics.detail(result, np.full_like(truth, 90), hole))


def test_colour_bias_is_a_distance_in_lab():
    black = np.zeros((8, 8, 3), np.uint8)
    assert metrics.colour_bias(black + 255, black, np.ones((8, 8), bool)) == pytest.approx(100, abs=0.1)


def test_the_line_f_score_forgives_one_pixel_and_no_more():
    wanted = box_mask((40, 40), (10, 0, 1, 40))
    assert metrics.line_f_score(np.roll(wanted, 1, axis=0), wanted) == 1
    assert metrics.line_f_score(np.roll(wanted, 2, axis=0), wanted) == 0
    with_stray_line = wanted | np.roll(wanted, 20, axis=0)
    assert metrics.line_f_score(with_stray_line, wanted) == pytest.approx(2 / 3)
    assert metrics.line_f_score(with_stray_line, wanted, box_mask((40, 40), (0, 0, 20, 40))) == 1


@pytest.mark.parametrize("shape", [(48, 48), (37, 90)])
def test_invalid_pixels_count_in_no_score(vgg16_file, shape):
    scorer = Scorer(Networks(LineSettings(), vgg16_file), CPU)
    image, lines = paint(3, *shape)
    mask = box_mask(shape, (4, 4, 30, 40))
    valid = ~box_mask(shape, (0, 0, 48, 20))
    truth = Truth(image, mask, lines | mask, valid, scorer.features([image])[0])
    result = np.where(mask[..., None], image ^ 4, image)
    scribbled = np.where(valid[..., None], result, noisy(image, 90))
    (clean,) = scorer.score([result], [truth])
    (dirty,) = scorer.score([scribbled], [truth])
    assert clean.values == dirty.values and (clean.features == dirty.features).all()
    assert clean.values["mse_hole"] == 16
    assert clean.values["mse"] == pytest.approx(16 * (mask & valid).sum() / valid.sum())

    (nothing_hidden,) = scorer.score([result], [Truth(image, mask, lines, ~mask, truth.features)])
    known = {name for name, value in nothing_hidden.values.items() if not math.isnan(value)}
    assert known == {"psnr", "ssim", "mse", "lpips"}


@needs_data
def test_lpips_gives_the_check_values():
    try:
        lpips = Lpips(None, CPU)
    except MuralError:
        pytest.skip("VGG-16 cannot be downloaded")
    reference, *others = lpips.features([read_image(DATA / f"lpips/ex_{name}.png") for name in ("ref", "p0", "p1")])
    found = [lpips.distances(reference, other, [np.ones((64, 64), bool)])[0] for other in others]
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


def test_a_paired_interval_finds_a_steady_gain_that_separate_intervals_hide(tmp_path):
    rng = np.random.default_rng(0)
    cases = [Case(k, f"p{k}", f"key{k}", f"s{k}", f"s{k}/0", "1-10" if k else "50-60", (8, 8 + k)) for k in range(30)]
    theirs = rng.normal(25, 5, 30)
    gains = rng.normal(0.5, 0.2, 30)
    kept = [KeptScores(tmp_path, "a"), KeptScores(tmp_path, "b")]
    for scores, values in zip(kept, (theirs, theirs + gains), strict=True):
        for case, value in zip(cases, values, strict=True):
            scores.add(case.key, PairScore({"psnr": value}, np.empty((2, 0))))
    rows = [{"method": one.key, "condition": None, **summarise(one, cases, ["1-10", "50-60"], 0)} for one in kept]
    add_differences(rows, kept, rows[:1], cases, 0)

    assert [bucket["n"] for bucket in rows[0]["buckets"].values()] == [29, 1]
    assert rows[1]["overall"]["psnr"]["low"] < rows[0]["overall"]["psnr"]["mean"]
    gain = rows[1]["difference"]["psnr"]
    assert gain["mean"] == pytest.approx(gains.mean())
    assert gain["high"] - gain["low"] == pytest.approx(3.92 * gains.std() / math.sqrt(30), rel=0.15)
