"""The networks' mathematics."""

import functools
import itertools

import pytest
import torch
from torch.nn import functional as F

from muraldata.models.discriminators import patch_gan
from muraldata.models.fills import pyramid_fill, spread_within_lines
from muraldata.models.networks.lite import Attention, Style
from muraldata.models.networks.muralnet import NonLocal
from muraldata.models.networks.scanet import SCAnetConfig, line_cells, sca, scap
from muraldata.models.pigments import towards_palette
from muraldata.models.registry import BUILT_IN, build_model, model_spec


@functools.cache
def awake(name, **options):
    """A model in which the parts that start at zero do something."""
    torch.manual_seed(0)
    model = build_model(model_spec(name, **options)).eval().requires_grad_(False)
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(std=0.05)
    if name == "scanet":
        model.fine_is_trained.fill_(True)
    return model


def inputs(height=64, width=48):
    torch.manual_seed(1)
    mask = torch.zeros(2, 1, height, width)
    mask[0, :, 2:20, 3:22] = mask[1, :, -17:, -20:] = 1
    return torch.rand(2, 3, height, width), mask, (torch.rand_like(mask) < 0.05).float()


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_networks_have_the_papers_sizes():
    assert count(awake("muralnet")) == 11_895_367 and count(patch_gan()) == 2_763_776
    assert (count(awake("scanet").g1), count(awake("scanet").g2)) == (6_508_134, 9_674_022)


@pytest.mark.parametrize("name", BUILT_IN)
def test_pixels_under_the_mask_do_not_matter_and_the_others_do_not_change(name):
    image, mask, guide = inputs(37, 51)
    result = awake(name)(image, mask, guide)
    assert torch.equal(result, awake(name)(torch.where(mask > 0, 1 - image, image), mask, guide))
    assert torch.equal(result * (1 - mask), image * (1 - mask))
    assert not torch.equal(result, awake(name)(image, mask, 1 - guide))


@pytest.mark.parametrize("name", BUILT_IN)
def test_batch_items_do_not_affect_each_other(name):
    alone = awake(name)(*(layer[1:] for layer in inputs()))
    torch.testing.assert_close(awake(name)(*inputs())[1:], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("share", [0, 1])
def test_empty_and_full_masks_give_finite_pictures_at_tiny_sizes(name, share):
    mask = torch.full((1, 1, 5, 3), float(share))
    assert awake(name)(torch.rand(1, 3, 5, 3), mask, mask).isfinite().all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("muralnet", {"ccn": False}),
        ("muralnet", {"attention": False}),
        ("muralnet", {"residual_blocks": 3}),
        ("scanet", {"sca": False}),
        ("scanet", {"scap_rounds": 0}),
        ("scanet", {"activation": "relu"}),
        ("scanet", {"sketch_sampling": "max"}),
        ("scanet", {"softmax_scale": 1}),
        ("lite", {"heads": 1}),
        ("lite", {"palette_trust": 1}),
        ("lite", {"colour_gain": 1}),
        ("lite", {"detail_gain": 1}),
        ("lite", {"region_trust": 0}),
        ("lite", {"correction_scale": 0}),
    ],
    ids=str,
)
def test_each_field_of_a_config_changes_the_result_of_the_same_weights(name, options):
    with torch.device("meta"):
        changed = build_model(model_spec(name, **options)).eval()
    weights = awake(name).state_dict()
    if "residual_blocks" in options:  # the convolution after the blocks moves up by one
        weights = {key.replace("middle.4.", "middle.3."): tensor for key, tensor in weights.items()}
    assert not changed.load_state_dict(weights, strict=False, assign=True).missing_keys
    assert (awake(name)(*inputs()) - changed(*inputs())).abs().max() > 1e-5


def test_without_skips_the_decoder_sees_the_encoder_only_through_the_middle():
    def output_with_silent_middle(network, x):
        with network.middle.register_forward_hook(lambda module, given, output: 0 * output):
            return network(x)

    first, second = torch.rand(2, 1, 4, 32, 32)
    for skips in (True, False):
        srn = awake("muralnet").srn if skips else awake("muralnet", skips=False, ccn=False).srn
        assert torch.equal(output_with_silent_middle(srn, first), output_with_silent_middle(srn, second)) != skips


@torch.no_grad()
def test_non_local_attention_is_the_papers_equation_2():
    torch.manual_seed(0)
    block, x = NonLocal(16), torch.randn(1, 16, 3, 4)
    block.gain.fill_(0.5)
    theta, phi, g = (layer(x)[0].flatten(1) for layer in (block.query, block.key, block.value))
    y = torch.stack([g @ (theta[:, i] @ phi).softmax(dim=0) for i in range(12)], dim=1)
    torch.testing.assert_close(block(x), x + 0.5 * y.view_as(x))


@torch.no_grad()
def test_lites_attention_is_multi_head_attention():
    torch.manual_seed(0)
    block, x = Attention(16, heads=4), torch.randn(2, 16, 3, 4)
    reference = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias, reference.out_proj = block.qkv.weight, block.qkv.bias, block.out
    tokens = block.norm(x.flatten(2).mT)
    torch.testing.assert_close(block(x), x + reference(tokens, tokens, tokens)[0].mT.reshape(x.shape))


def test_scap_freezes_only_the_cells_whose_centre_a_line_crosses():
    sketch = torch.zeros(1, 1, 32, 32)
    sketch[..., 4, :] = sketch[..., 17, :] = 1  # through the centres of the first row, and the rim of the third
    assert line_cells(sketch, SCAnetConfig().sketch_sampling)[0, :, :, 0].tolist() == [[1] * 4] + [[0] * 4] * 3
    assert line_cells(sketch, "max")[0, :, 0, 0].tolist() == [1, 0, 1, 0]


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
    centres = [sketch[8 * y + 3 : 8 * y + 5, 8 * x + 3 : 8 * x + 5] for y, x in cells]  # what bilinear sampling reads
    on_line = torch.tensor([centre.any() for centre in centres]).view(height, width)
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
    result = sca(scored, values, mask, sketch, SCAnetConfig(scap_rounds=rounds))
    torch.testing.assert_close(result, torch.stack(expected), atol=1e-5, rtol=0)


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


def test_lites_style_comes_from_the_intact_parts_of_its_own_window_whatever_their_size():
    torch.manual_seed(0)
    style = Style(seen_channels=[4], styled_channels=[6], width=8).requires_grad_(False)
    style.heads[0].weight.normal_()
    features, lines = torch.randn(2, 4, 16, 16), (torch.rand(2, 1, 16, 16) < 0.2).float()
    known = (torch.rand_like(lines) < 0.6).float()
    (expected,) = style([features], known, lines)
    torch.testing.assert_close(style([features * known], known, lines * known)[0], expected)
    tiled = [layer[1:].tile(2, 3) for layer in (features, known, lines)]
    torch.testing.assert_close(style(tiled[:1], *tiled[1:])[0], expected[1:], atol=1e-4, rtol=0)
    assert not torch.allclose(style([features], known, 1 - lines)[0], expected, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_foreign_hue_becomes_the_walls_and_keeps_its_brightness(seed):
    torch.manual_seed(seed)
    pigment, foreign = torch.rand(2, 1, 3, 1, 1)
    wall, mask = pigment.expand(1, 3, 64, 64), torch.zeros(1, 1, 64, 64)
    mask[..., 16:48, 16:48] = 1
    picture = torch.where(mask > 0, foreign, wall)
    middle = (picture + towards_palette(picture, mask))[..., 32:33, 32:33]
    torch.testing.assert_close(middle, pigment - pigment.mean() + foreign.mean(), atol=0.01, rtol=0)
    assert towards_palette(wall, mask).abs().max() < 1e-4 and not towards_palette(picture, torch.ones_like(mask)).any()
