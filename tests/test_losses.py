"""What each loss term measures, where its gradient goes, and what a step costs."""

import dataclasses
import functools

import cv2
import numpy as np
import pytest
import torch
from helpers import CPU, box_mask, random_vgg
from plain_muralnet import plain_terms
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from muraldata import paint
from muraldata.lines.settings import LineSettings
from muraldata.models.muon import muon_and_adam
from muraldata.models.registry import BUILT_IN, model_spec
from muraldata.models.vgg import VGG
from muraldata.training import losses
from muraldata.training.batches import Batch
from muraldata.training.learner import Learner
from muraldata.training.ranks import Ranks
from muraldata.training.registry import make_recipe
from muraldata.training.rough_lines import roughen
from muraldata.training.settings import TrainSettings

ALONE = Ranks.alone(CPU)
vgg = functools.cache(random_vgg)


def recipe_for(model, perceptual="vgg16", **options):
    settings = TrainSettings(model=model, precision="fp32", perceptual=perceptual, **options)
    recipe = make_recipe(model_spec(model), settings, LineSettings())
    recipe.vgg = vgg(perceptual) if recipe.needs_vgg else None
    return recipe


def pixels(hole=(6, 4, 14, 18), side=32, items=1):
    pairs = [[layer[40 : 40 + side, 40 : 40 + side] for layer in paint(seed, 128, 128)] for seed in range(items)]
    return torch.tensor(np.array([np.dstack([i, box_mask(i.shape, hole), lines, lines]) for i, lines in pairs]))


SRN = {f"srn_{name}": "srn" for name in ("l1", "content", "style", "adversarial")}
CCN = {f"ccn_{name}": "ccn" for name in ("l1", "content", "style", "histogram", "adversarial")}
REACHES = {
    ("muralnet", 0): SRN,
    ("muralnet", 1): SRN | CCN | {"srn_histogram": "srn"},
    ("scanet", 0): {"g1_l1": "g1", "g1_adversarial": "g1", "g1_edge": "g1"},
    ("scanet", 1): {"g2_l1": "g2", "g2_adversarial": "g2", "g2_content": "g2"},
}


@pytest.mark.parametrize(("model", "stage"), REACHES)
def test_each_term_sends_gradient_to_just_its_own_network(model, stage):
    recipe = recipe_for(model)
    recipe.start_stage(stage_ := recipe.stages()[stage])
    networks, reached = {**dict(recipe.model.named_children()), "discriminator": recipe.adversary}, {}
    for name, term in stage_.losses(Batch.unpack(pixels(), ALONE)).items():
        recipe.zero_grad()
        term.backward(retain_graph=True)
        moved = (k for k, net in networks.items() if any(p.grad is not None and p.grad.any() for p in net.parameters()))
        reached[name] = " ".join(moved)
    assert reached == REACHES[model, stage] | {"discriminator": "discriminator"}


@pytest.mark.parametrize("stage", [0, 1])
def test_muralnets_losses_equal_those_of_the_plain_version(stage):
    recipe, batch = recipe_for("muralnet", "vgg19").eval(), Batch.unpack(pixels(items=2), ALONE)
    with torch.no_grad():
        recipe.model.ccn.last.weight.normal_(std=0.01)
        torch.testing.assert_close(
            recipe.stages()[stage].losses(batch), plain_terms(recipe, batch, stage == 1), rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize(("stage", "most_gflop"), [(0, 260), (1, 450)])
def test_a_muralnet_step_keeps_to_its_cost(stage, most_gflop, monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda device, enabled: autocast("cpu", enabled=enabled))
    meta = torch.device("meta")  # on which operations are counted without being run
    with meta:
        recipe = recipe_for("muralnet", "none")
        recipe.vgg = VGG("vgg19")
    batch = Batch.unpack(pixels(side=32).repeat(1, 8, 8, 1), Ranks.alone(meta))
    recipe.start_stage(recipe.stages()[stage])
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        sum(recipe.stages()[stage].losses(batch).values()).backward()
    assert 0.9 * most_gflop < counter.get_total_flops() / 1e9 <= most_gflop


@pytest.mark.parametrize("model", BUILT_IN)
def test_an_empty_mask_gives_finite_losses(model):
    recipe = recipe_for(model)
    with torch.no_grad():
        terms = [
            t for stage in recipe.stages() for t in stage.losses(Batch.unpack(pixels((0, 0, 0, 0)), ALONE)).values()
        ]
    assert torch.stack(terms).isfinite().all()


def test_the_histogram_loss_ignores_position_and_measures_a_shift():
    picture = torch.rand(2, 3, 8, 8)
    assert losses.histogram_distance(picture.flip(2), losses.sort_channels(picture)) == 0
    assert losses.histogram_distance(picture + 3, losses.sort_channels(picture)).item() == pytest.approx(9)


def test_vgg_sees_normalised_input():
    network = vgg("vgg16")
    seen = network(torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1), ["conv1_1"])["conv1_1"]
    torch.testing.assert_close(seen.flatten(), network.features[0].bias)


def test_edge_strength_is_what_canny_thresholds():
    image = paint(0, 40, 40)[0] / np.float32(255)
    smooth = cv2.GaussianBlur(255 * cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (3, 3), 0)
    expected = sum(abs(cv2.Sobel(smooth, -1, k, 1 - k, borderType=cv2.BORDER_REPLICATE)) for k in (0, 1))
    assert np.allclose(losses.edge_strength(torch.tensor(image).permute(2, 0, 1)[None])[0, 0], expected, atol=0.01)


def test_the_edge_loss_charges_only_a_missing_edge_on_the_sketch():
    step, sketch = torch.zeros(1, 3, 16, 16), torch.zeros(1, 1, 16, 16)
    step[..., 8:], sketch[..., 8] = 1, 1
    faint = (0.01 * step).requires_grad_()

    def loss(output, sketch):
        return losses.edge_loss(output, sketch, sketch.mean(), canny_low=40)

    (missing := loss(faint, sketch)).backward()
    assert missing > 1 and loss(step, sketch) < 1e-3 and loss(faint, 0 * sketch) == 0
    assert loss(0 * step, sketch).item() == pytest.approx(np.log1p(np.exp(4)))
    assert faint.grad[..., 6:11].any() and not faint.grad[..., :6].any() and not faint.grad[..., 11:].any()


@pytest.mark.parametrize(("model", "stage"), [*REACHES, ("lite", 0)])
def test_each_stage_overfits_a_few_samples(model, stage):
    options = {} if model == "lite" else {"adversarial_weight": 0, "learning_rate": 3e-4}
    learner = Learner(recipe_for(model, "none", **options), ALONE)
    learner.start_stage(stage_ := learner.recipe.stages()[stage])
    few = pixels(items=2)
    steps = [learner.update(stage_, few, step, 0) for step in range(30)]
    first, last = (sum(term for name, term in terms.items() if name.endswith("l1")) for terms in steps[::29])
    assert last < 0.6 * first


def unequal_holes():
    """Five samples, from one with no hole to one that is nearly all hole. Their sketches differ too."""
    holes = [(0, 0, 0, 0), (3, 3, 4, 4), (2, 2, 28, 27), (9, 0, 8, 30), (20, 20, 10, 5)]
    return torch.stack([pixels(hole, items=k + 1)[k] for k, hole in enumerate(holes)])


@pytest.mark.parametrize(("model", "stage"), [("muralnet", 1), ("scanet", 0), ("scanet", 1), ("lite", 1)])
def test_accumulating_gives_the_losses_and_gradient_of_the_whole_batch(model, stage):
    recipe = recipe_for(model)
    start = {name: buffer.clone() for name, buffer in recipe.named_buffers()}
    results = []
    for parts in (1, 4) if model == "lite" else (1, 2):
        recipe.settings = dataclasses.replace(recipe.settings, accumulate=parts)
        recipe.load_state_dict(start, strict=False)
        recipe.zero_grad()
        learner = Learner(recipe, ALONE)
        learner.start_stage(stage_ := recipe.stages()[stage])
        terms = learner.backward(stage_, unequal_holes())
        results.append((terms, torch.cat([p.grad.flatten() for p in recipe.parameters() if p.grad is not None])))
    (whole, whole_gradient), (in_parts, gradient) = results
    torch.testing.assert_close(in_parts, whole, rtol=1e-4, atol=1e-6)
    assert (gradient - whole_gradient).norm() < 1e-3 * whole_gradient.norm()


def test_each_update_refines_the_discriminators_spectral_norm():
    learner = Learner(recipe_for("scanet", "none"), ALONE)
    conv = learner.recipe.adversary.discriminator[0]
    with torch.no_grad():
        conv.parametrizations.weight.original.normal_()
    stale = torch.linalg.matrix_norm(conv.weight.flatten(1), 2)
    learner.backward(learner.recipe.stages()[0], pixels())
    assert 1 <= torch.linalg.matrix_norm(conv.weight.flatten(1), 2) < stale / 2


def test_the_ema_follows_the_weights_with_a_decay_that_rises_to_the_recipes():
    learner = Learner(recipe_for("lite", "none"), ALONE)
    live, averaged = learner.recipe.model.last.bias, learner.result.last.bias
    for updates, decay in ((0, 0), (1, 2 / 11), (5000, learner.recipe.ema_decay)):
        learner.ema.updates = updates
        before = averaged.detach().clone()
        learner.update(learner.recipe.stages()[0], pixels(), step=100, progress=0)
        torch.testing.assert_close(averaged, decay * before + (1 - decay) * live, atol=1e-8, rtol=1e-5)


def test_muon_leaves_frozen_and_unused_weights_alone_and_trains_a_scalar():
    network = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in ("used", "unused", "frozen")})
    network.frozen.requires_grad_(False)
    network.gain = torch.nn.Parameter(torch.tensor(1.0))
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    (network.gain * network.frozen(network.used(torch.ones(4)))).sum().backward()
    for optimizer in muon_and_adam(network, 0.1):
        optimizer.step()
    moved = {name for name, tensor in network.state_dict().items() if not torch.equal(tensor, before[name])}
    assert moved == {"gain", "used.weight", "used.bias"}


def test_rough_lines_are_sometimes_missing_or_thick_and_mostly_true():
    lines, mask = paint(0, 64, 64)[1], box_mask((64, 64), (10, 10, 30, 30))
    ink = np.array([roughen(np.random.default_rng(k), lines, mask)[0].sum() for k in range(300)]) / lines.sum()
    assert 0.03 < (ink == 0).mean() < 0.2 and 0.03 < (ink > 1.2).mean() < 0.2 and (ink == 1).mean() > 0.4
