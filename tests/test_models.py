"""The networks' mathematics."""

import functools
import itertools

import pytest
import torch
from torch.nn import functional as F

from muraldata.models.checkpoints import build_model
from muraldata.models.discriminators import patch_gan
from muraldata.models.fills import pyramid_fill, spread_within_lines
from muraldata.models.scanet import sca, scap
from muraldata.models.settings import ModelSettings

MODELS = ("muralnet", "scanet", "lite")


@functools.cache
def awake(name, **options):
    """A model in which the parts that start at zero do something."""
    torch.manual_seed(0)
    model = build_model(ModelSettings(model=name, **options)).eval().requires_grad_(False)
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(std=0.05)
    for flag in model.buffers():
        flag.fill_(True)
    return model


def inputs(height=64, width=48):
    torch.manual_seed(1)
    mask = torch.zeros(2, 1, height, width)
    mask[0, :, 2:20, 3:22] = mask[1, :, -17:, -20:] = 1
    return torch.rand(2, 3, height, width), mask, (torch.rand_like(mask) < 0.01).float()


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_networks_have_the_papers_sizes():
    assert count(awake("muralnet")) == 11_895_367 and count(patch_gan()) == 2_763_776
    assert (count(awake("scanet").g1), count(awake("scanet").g2)) == (6_508_134, 9_674_022)


@pytest.mark.parametrize("name", MODELS)
def test_pixels_under_the_mask_do_not_matter_and_the_others_do_not_change(name):
    image, mask, guide = inputs(37, 51)
    result = awake(name)(image, mask, guide)
    assert torch.equal(result, awake(name)(torch.where(mask > 0, 1 - image, image), mask, guide))
    assert torch.equal(result * (1 - mask), image * (1 - mask))
    assert not torch.equal(result, awake(name)(image, mask, 1 - guide))


@pytest.mark.parametrize("name", MODELS)
def test_batch_items_do_not_affect_each_other(name):
    alone = awake(name)(*(layer[1:] for layer in inputs()))
    torch.testing.assert_close(awake(name)(*inputs())[1:], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("share", [0, 1])
def test_empty_and_full_masks_give_finite_pictures_at_tiny_sizes(name, share):
    mask = torch.full((1, 1, 5, 3), float(share))
    assert awake(name)(torch.rand(1, 3, 5, 3), mask, mask).isfinite().all()


@pytest.mark.parametrize(
    "options",
    [
        {"ccn": False},
        {"attention": False},
        {"skips": False},
        {"sca": False},
        {"scap_rounds": 0},
        {"activation": "relu"},
    ],
    ids=str,
)
def test_each_ablation_changes_the_result(options):
    name = "muralnet" if set(options) & {"ccn", "attention", "skips"} else "scanet"
    assert not torch.equal(awake(name)(*inputs()), awake(name, **options)(*inputs()))


def test_ccn_can_darken_as_well_as_brighten():
    image, mask, _ = inputs()
    change = awake("muralnet").corrected(image, image, mask) - image
    assert change.min() < -0.01 and change.max() > 0.01


def slow_scap(scores, on_line, rounds):
    """For one item: h x w x keys."""
    cells = list(itertools.product(*map(range, on_line.shape)))
    for _ in range(rounds):
        before, scores = scores, scores.clone()
        for y, x in cells:
            if not on_line[y, x]:
                givers = [before[v, u] for v, u in cells if abs(v - y) + abs(u - x) <= 1 and not on_line[v, u]]
                scores[y, x] = sum(givers) / len(givers)
    return scores


def slow_sca(scored, values, mask, sketch, rounds):
    """For one item, a patch at a time."""
    small, padded = F.pad(scored[:, ::2, ::2], (1, 1, 1, 1)), F.pad(values, (1, 1, 1, 1))
    height, width = (side // 8 for side in mask.shape)
    cells = list(itertools.product(range(height), range(width)))
    keys = [(y, x) for y, x in cells if not mask[max(0, 8 * y - 8) : 8 * y + 16, max(0, 8 * x - 8) : 8 * x + 16].any()]
    patch = {(y, x): small[:, y : y + 3, x : x + 3].flatten() for y, x in cells}
    scores = torch.tensor([[F.cosine_similarity(patch[cell], patch[key], dim=0) for key in keys] for cell in cells])
    on_line = torch.tensor([sketch[8 * y : 8 * y + 8, 8 * x : 8 * x + 8].any() for y, x in cells]).view(height, width)
    weights = (10 * slow_scap(scores.view(height, width, -1), on_line, rounds)).softmax(dim=2)
    result = torch.zeros_like(padded)
    for y, x in cells:
        for weight, (v, u) in zip(weights[y, x], keys, strict=True):
            copied = padded[:, 2 * v : 2 * v + 4, 2 * u : 2 * u + 4]
            result[:, 2 * y : 2 * y + 4, 2 * x : 2 * x + 4] += weight * copied / 4
    return result[:, 1:-1, 1:-1]


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_sca_and_scap_match_a_slow_loop(rounds):
    _, mask, sketch = inputs()
    scored, values = torch.randn(2, 2, 4, 16, 12)
    expected = [slow_sca(scored[k], values[k], mask[k, 0], sketch[k, 0], rounds) for k in range(2)]
    torch.testing.assert_close(sca(scored, values, mask, sketch, rounds), torch.stack(expected), atol=1e-5, rtol=0)


def test_scores_fill_a_closed_outline_and_do_not_cross_it():
    rows, columns = torch.meshgrid(torch.arange(11), torch.arange(11), indexing="ij")
    distance = ((rows - 5).abs() + (columns - 5).abs())[None, ..., None]
    spread = scap((distance == 0).float(), (distance == 4).float(), rounds=20)
    assert torch.equal(spread > 0, distance < 4)


def test_the_pyramid_fill_keeps_known_pixels_and_a_flat_colour():
    image, mask, _ = inputs(37, 51)
    filled = pyramid_fill(torch.cat([image * (1 - mask), 1 - mask], dim=1))
    torch.testing.assert_close(filled * (1 - mask), image * (1 - mask))
    flat = pyramid_fill(torch.cat([0.3 * (1 - mask).expand_as(image), 1 - mask], dim=1))
    torch.testing.assert_close(flat, torch.full_like(flat, 0.3))


def test_colour_spreads_up_to_a_line_and_not_across_it():
    weighted, lines = torch.zeros(1, 4, 30, 30), torch.zeros(1, 1, 30, 30)
    weighted[0, :, :, 0], weighted[0, 3, :, 29], lines[..., 18:20] = 1, 1, 1  # white on the left, black on the right
    spread = spread_within_lines(weighted, lines)[0]
    grey = spread[0] / spread[3]
    assert grey[:, :18].min() > 0.95 and grey[:, 20:].max() < 0.05
