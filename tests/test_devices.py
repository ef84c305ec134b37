"""What a GPU needs, as far as a CPU can show it. test_cuda.py has the rest."""

import contextlib
import functools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import CPU, cli
from torch.nn import functional as F
from training_helpers import stop_after, weights, words

from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.lines.settings import LineSettings
from muraldata.models import muon
from muraldata.models.checkpoints import Checkpoint
from muraldata.models.inpainter import PlainModel
from muraldata.models.norm import ElementwiseNorm, InstanceNorm
from muraldata.models.registry import model_spec
from muraldata.training import batches, fit, learner, ranks
from muraldata.training.ema import Ema
from muraldata.training.learner import Learner
from muraldata.training.loader import load_batches
from muraldata.training.losses import Adversary
from muraldata.training.ranks import Ranks
from muraldata.training.recipes.recipe import Recipe
from muraldata.training.registry import make_recipe
from muraldata.training.settings import TrainSettings
from muraldata.training.validation import Validation

SMALL_LITE = {"model": "lite", "config": "widths=8,8,8,16"}
PIXELS = torch.randint(2, (8, 32, 32, 6), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def out_of_memory(*arguments):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_that_reaches_the_loaders_workers_too_still_saves(built, tmp_path, monkeypatch, how):
    others = set(multiprocessing.active_children())
    update = Learner.update

    def update_and_signal(self, stage, pixels, step, progress):
        if step == 2:
            workers = set(multiprocessing.active_children()) - others
            assert len(workers) == 2
            signal.raise_signal(how)
            for worker in workers:
                os.kill(worker.pid, how)
                worker.join(0.1)
                assert worker.is_alive()
        return update(self, stage, pixels, step, progress)

    monkeypatch.setattr(batches, "loader_workers", lambda device, jobs: 2)
    monkeypatch.setattr(Learner, "update", update_and_signal)
    cli(*words(built, tmp_path, steps=99, **SMALL_LITE), status=130)
    assert Checkpoint.open(tmp_path / "last.safetensors").training["position"]["step"] == 3
    assert set(multiprocessing.active_children()) <= others


def test_a_spawned_worker_outlives_ctrl_c_and_uses_no_shared_memory(monkeypatch):
    others = set(multiprocessing.active_children())
    spawning = functools.partial(torch.utils.data.DataLoader, multiprocessing_context="spawn")
    monkeypatch.setattr("muraldata.training.loader.DataLoader", spawning)
    positions = [range(start, start + 1) for start in range(len(PIXELS))]
    with contextlib.closing(load_batches(PIXELS.numpy().copy(), positions, workers=1, pin_memory=False)) as loaded:
        received = [next(loaded)]
        (worker,) = set(multiprocessing.active_children()) - others
        os.kill(worker.pid, signal.SIGINT)
        received += loaded
    assert torch.equal(torch.cat(received), PIXELS)
    assert not any(batch.is_shared() for batch in received)


class Tiny(torch.nn.Module):
    """With all that a failed pass can leave behind: gradients, statistics and used random numbers."""

    def __init__(self, stateful):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3, padding=1))
        if stateful:
            self.layers.extend([torch.nn.BatchNorm2d(3), torch.nn.Dropout()])

    def forward(self, image, mask, lines):
        return self.layers(image)


class TinyRecipe(Recipe):
    loss_weights = {"adversarial": 1.0}  # noqa: RUF012

    def make_adversary(self):
        return Adversary(torch.nn.utils.parametrizations.spectral_norm(torch.nn.Conv2d(3, 4, 3)), hinge=False)

    def losses(self, batch):
        output = self.inpaint(batch)
        return {
            "l1": F.l1_loss(output, batch.image) / batch.hole_share,
            "adversarial": self.adversary.generator_loss(output),
            "discriminator": self.adversary.discriminator_loss(output, batch.image),
        }


def tiny_learner(stateful=False, place=None, **options):
    torch.manual_seed(0)
    settings = TrainSettings(precision="fp32", **options)
    recipe = TinyRecipe(PlainModel(Tiny(stateful), "tiny"), settings, LineSettings())
    return Learner(recipe, place or Ranks.alone(CPU))


def limit_memory(tiny, samples, in_backward):
    """A pass of more samples fails in the discriminator, or in the backward pass once some gradients are there."""

    def check(module, inputs, output):
        if len(output) > samples:
            output.register_hook(out_of_memory) if in_backward else out_of_memory()

    if in_backward:
        tiny.recipe.model.network.layers[0].register_forward_hook(check)
    else:
        tiny.recipe.adversary.discriminator.register_forward_hook(
            lambda module, inputs, output: None if module.bias.requires_grad else check(module, inputs, output)
        )


def trained(tiny, pixels=PIXELS):
    for step in range(2):
        tiny.update(tiny.recipe.stages()[0], pixels, step, progress=0)
    return tiny.state()


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_step_that_runs_out_of_memory_is_repeated_in_parts_and_leaves_no_trace(in_backward):
    tight = tiny_learner(stateful=True)
    limit_memory(tight, 3, in_backward)
    torch.testing.assert_close(trained(tight), trained(tiny_learner(stateful=True, accumulate=4)), atol=0, rtol=0)
    assert tight.parts == 4


def test_a_sample_that_does_not_fit_alone_is_a_message(built, tmp_path, monkeypatch):
    monkeypatch.setattr(Recipe, "forward", out_of_memory)
    said = cli(*words(built, tmp_path, steps=1, **SMALL_LITE), status=1)
    assert "in 2 parts" in said and "Out of memory" in said and "--crop" in said


def test_one_rank_may_run_out_of_memory_alone(monkeypatch):
    barrier = threading.Barrier(2, timeout=20)
    sent = {}

    def all_reduce(values):
        sent[threading.get_ident()] = values.clone()
        barrier.wait()
        values.copy_(sum(sent.values()))
        barrier.wait()

    monkeypatch.setattr(ranks.dist, "all_reduce", all_reduce)
    pair = [tiny_learner(place=Ranks(rank, 2, CPU)) for rank in range(2)]
    limit_memory(pair[1], 1, in_backward=True)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(trained, pair, PIXELS.chunk(2))
    assert [tiny.parts for tiny in pair] == [1, 4]
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, trained(tiny_learner()))


def test_validation_is_split_like_training_and_further_if_memory_runs_out(built, tmp_path):
    model = tiny_learner().recipe.model
    validation = Validation(Pairs(Manifest.load(built), "val"), limit=8, batch_size=8)
    expected = validation(model, torch.float32, tmp_path / "preview.png")
    sizes = []

    def check(module, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 2:
            out_of_memory()

    model.network.register_forward_pre_hook(check)
    assert validation(model, torch.float32, tmp_path / "preview.png", parts=2) == pytest.approx(expected, rel=1e-4)
    assert sizes[:3] == [4, 2, 2]


def test_a_run_from_a_gpu_keeps_its_batch_on_a_cpu_and_takes_it_in_parts(built, tmp_path, monkeypatch):
    options = SMALL_LITE | {"steps": 2, "batch_size": None}
    with monkeypatch.context() as on_gpu:
        on_gpu.setattr(fit, "_new_batch_sizes", lambda recipe, ranks: [16])
        stop_after(1, words(built, tmp_path, **options))
    sizes = []
    forward = Recipe.forward

    def counted(self, stage, batch):
        sizes.append(len(batch))
        return forward(self, stage, batch)

    monkeypatch.setattr(Recipe, "forward", counted)
    assert "Resuming at step 1" in cli(*words(built, tmp_path, **options))
    assert sizes == [8, 8]
    assert Checkpoint.open(tmp_path / "last.safetensors").training["position"]["samples"] == 32


def test_accumulate_may_change_within_a_run_and_the_next_command_downloads_nothing(built, tmp_path):
    options = SMALL_LITE | {"steps": 2, "precision": "fp32"}
    cli(*words(built, tmp_path / "whole", **options))
    stop_after(1, words(built, tmp_path / "changed", **options))
    said = cli(*words(built, tmp_path / "changed", accumulate=2, **options))
    assert "Resuming at step 1" in said and said.endswith("--features none\n")
    changed, whole = (weights(tmp_path / run, "optimiser0") for run in ("changed", "whole"))
    torch.testing.assert_close(changed, whole)


@pytest.mark.parametrize("device", [None, "cuda:0"])
def test_a_card_without_kernels_is_named(built, tmp_path, monkeypatch, device):
    def no_kernel(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    card = {"is_available": True, "device_count": 1, "get_device_name": "GTX 1060", "get_device_capability": (6, 1)}
    for name, answer in card.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    said = cli(*words(built, tmp_path, steps=1, device=device, **SMALL_LITE), status=1)
    assert "no kernels for the GTX 1060 (compute capability 6.1)" in said and "--device cpu" in said


@pytest.mark.parametrize(("precision", "dtype"), [("auto", torch.bfloat16), ("fp32", torch.float32)])
def test_muon_follows_the_precision(monkeypatch, precision, dtype):
    for module in (learner, muon):
        monkeypatch.setattr(module, "fast_dtype", lambda device: torch.bfloat16)
    settings = TrainSettings(model="lite", precision=precision)
    lite = Learner(make_recipe(model_spec("lite"), settings, LineSettings()), Ranks.alone(CPU))
    lite.recipe.model.first.weight.grad = torch.ones_like(lite.recipe.model.first.weight)
    products = []
    baddbmm = torch.baddbmm
    monkeypatch.setattr(torch, "baddbmm", lambda *x, **options: products.append(x[0].dtype) or baddbmm(*x, **options))
    lite.step_optimizers(lr_factor=1)
    assert set(products) == {dtype}


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.float16, 2e-3), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("spread", [1e-3, 1, 300])
def test_the_gpus_norm_is_group_norm_in_the_inputs_own_dtype_and_layout(dtype, error, spread):
    values, grad = torch.tensor(np.random.default_rng(0).normal(1, 1, (2, 2, 8, 12, 20))).to(dtype)
    x = (spread * values).contiguous(memory_format=torch.channels_last).requires_grad_()
    exact = x.detach().double().requires_grad_()
    output = ElementwiseNorm.apply(x)
    expected = F.group_norm(exact, 8)
    (gradient,) = torch.autograd.grad(output, x, grad.contiguous(memory_format=torch.channels_last))
    (expected_gradient,) = torch.autograd.grad(expected, exact, grad.double())
    for ours, theirs in ((output, expected), (gradient, expected_gradient)):
        assert ours.dtype == dtype and ours.is_contiguous(memory_format=torch.channels_last)
        assert (ours - theirs).norm() < error * theirs.norm()


def test_off_the_cpu_the_norm_is_elementwise_and_the_ema_reads_no_value():
    """A tensor on the meta device has no values, so reading one is an error."""
    x = torch.empty(1, 2, 4, 4, device="meta", requires_grad=True)
    assert "ElementwiseNorm" in InstanceNorm()(x).grad_fn.name()
    model = Tiny(stateful=True).to("meta")
    ema = Ema(model, decay=0.99)
    for _ in range(2):
        ema.update(model)
    assert ema.updates == 2


def test_compile_takes_scanets_coarse_network_as_one_graph(monkeypatch):
    convolutions = []

    def backend(graph, inputs):
        convolutions.append(sum(node.target is torch.conv2d for node in graph.graph.nodes))
        return graph

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    recipe = make_recipe(model_spec("scanet"), TrainSettings(model="scanet", compile=True), LineSettings())
    Learner(recipe, Ranks.alone(CPU)).recipe.model.g1(torch.zeros(1, 5, 8, 8))
    assert convolutions == [17]


def test_the_help_suggests_no_download():
    assert "--model lite --minutes 10 --perceptual none" in " ".join(cli("train", "--help").split())
    assert "train --shards out/ --model lite --perceptual none" in cli("--help")
