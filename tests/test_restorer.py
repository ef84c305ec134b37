"""`Restorer` on arrays: what it promises its callers, and how it cuts up the work."""

import functools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from helpers import box_mask

from muraldata import MuralError, Restorer, paint
from muraldata.imaging.tiles import extent
from muraldata.masks.generate import flaking
from muraldata.restoration.levels import Level
from muraldata.restoration.threads import Workers
from muraldata.restoration.windows import TILE_PX, Grid, plan_windows

PAINTING, LINES = paint(77, 150, 203)
MASK = box_mask(PAINTING.shape, (50, 60, 36, 50), (0, 180, 20, 23))
WALL = paint(78, 420, 900)[0]
# One hole across a tile's border, a deep one, and a small one far from both.
HOLES = box_mask(WALL.shape, (190, 200, 50, 70), (40, 400, 170, 180), (370, 850, 20, 20))


@pytest.fixture(scope="module")
def restorer():
    return Restorer(device="cpu", jobs=1)


def windows_for(mask):
    level = Level(np.zeros((*mask.shape, 3), np.uint8), mask)
    return plan_windows(level, Grid(mask.shape, TILE_PX), [level.whole])


def test_it_changes_no_input_prints_nothing_and_leaves_torch_alone(capfd, monkeypatch):
    def state():
        return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()

    arrays = [PAINTING.copy(), MASK.copy(), LINES.copy(), np.dstack([PAINTING, 255 * MASK.astype(np.uint8)])]
    for array in arrays:
        array.flags.writeable = False
    before = state()
    monkeypatch.setattr(torch, "set_num_threads", lambda number: pytest.fail("other threads would see this"))
    restored = Restorer(device="cpu", jobs=2)(*arrays)
    assert state() == before and capfd.readouterr() == ("", "")
    assert np.array_equal(restored[~MASK], PAINTING[~MASK]) and not np.shares_memory(restored, arrays[0])


def test_one_window_gets_all_cores():
    restorer, threads = Restorer(device="cpu", jobs=2), []
    restorer.model.register_forward_pre_hook(lambda *_: threads.append(torch.get_num_threads()))
    restorer(WALL[:256, :256], HOLES[:256, :256], lines_mode="none")
    assert threads == [2]


def test_layers_count_where_they_are_not_0_and_what_the_holes_hold_does_not_matter(restorer):
    expected = restorer(PAINTING, MASK, LINES)
    blanked = np.asfortranarray(np.where(MASK[..., None], np.uint8(255), PAINTING))
    assert np.array_equal(restorer(blanked, MASK * np.int32(-256), LINES * np.uint16(512)), expected)


def test_a_drawing_is_added_or_replaces_the_lines_as_asked(restorer):
    strokes, extracted = LINES & MASK, restorer.guide(PAINTING, MASK)
    assert extracted.sum() > 500 and not (extracted & MASK).any()
    assert np.array_equal(restorer.guide(PAINTING, MASK, strokes), extracted | strokes)
    assert np.array_equal(restorer.guide(PAINTING, MASK, strokes, lines_mode="replace"), strokes)
    assert not restorer.guide(PAINTING, MASK, strokes, lines_mode="none").any()


@pytest.mark.parametrize("scale", [1, 1 / 3])
def test_a_region_with_cached_lines_gets_what_the_whole_run_gives_there(scale):
    restorer = Restorer(device="cpu", jobs=2)
    hints = np.uint8(box_mask(WALL.shape, (200, 210, 6, 6))[..., None] * (20, 40, 200, 255))
    whole = restorer(WALL, HOLES, hints=hints, scale=scale)
    lines = restorer.guide(WALL, HOLES, scale=scale)
    redo = functools.partial(restorer, WALL, HOLES, lines, hints, lines_mode="replace", scale=scale)
    for region in (np.s_[195:215, 205:240], np.s_[101:133, 470:499], np.s_[-60:, 800:], np.s_[:20, :20]):
        assert np.array_equal(redo(region=region), whole[region])


def test_a_region_costs_only_its_own_windows(restorer):
    reports = []
    restorer(WALL, HOLES, lines_mode="none", region=np.s_[-60:, 800:], progress=lambda *report: reports.append(report))
    assert reports[-1] == (1, 1)


@pytest.mark.parametrize("other", [(40, 400, 170, 180), (20, 20, 12, 12)], ids=["far and deep", "in the same tile"])
def test_a_fill_does_not_depend_on_holes_outside_its_context(restorer, other):
    hole = box_mask(WALL.shape, (170, 150, 24, 30))
    assert np.array_equal(restorer(WALL, hole)[hole], restorer(WALL, hole | box_mask(WALL.shape, other))[hole])


def test_a_gpu_gets_windows_of_one_shape_in_batches_that_fit(restorer):
    holes = box_mask(WALL.shape, *((100, left, 16, 16) for left in range(80, 800, 232)), (300, 400, 40, 16))
    batched, shapes = Restorer(device="cpu", jobs=2), []
    assert Workers.for_device(torch.device("cuda"), 2).batch_pixels > batched.workers.batch_pixels == 0
    batched.workers = Workers(2, batch_pixels=3 * np.prod(windows_for(holes)[0].shape))
    batched.model.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    together, singly = (one(WALL, holes, scale=1).astype(float) for one in (batched, restorer))
    assert sorted(shape[0] for shape in shapes) == [1, 1, 3]
    assert np.abs(cv2.blur(together - singly, (9, 9)))[holes].mean() < 0.5  # the copied grain may differ


def test_threads_can_share_a_restorer(restorer):
    masks = [np.roll(MASK, 9 * k, axis=1) for k in range(3)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(functools.partial(restorer, PAINTING), masks))
    assert all(np.array_equal(result, restorer(PAINTING, mask)) for result, mask in zip(together, masks, strict=True))


@pytest.mark.parametrize("shape", [(1, 2), (2, 700), (700, 3), (33, 47)])
@pytest.mark.parametrize("scale", [None, 0.5])
def test_any_size_is_filled_even_from_one_intact_pixel(restorer, shape, scale):
    image, mask = np.full((*shape, 3), (150, 70, 50), np.uint8), ~box_mask(shape, (0, 0, 1, 1))
    assert np.abs(restorer(image, mask, scale=scale).astype(int) - image).mean() < 12


def test_an_empty_mask_gives_a_copy(restorer):
    assert np.array_equal(restorer(WALL, np.zeros_like(HOLES), lines_mode="none"), WALL)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": PAINTING / 255}, "image must be an H x W x 3 uint8"),
        ({"image": PAINTING[..., 0]}, "image must be"),
        ({"mask": MASK[:100]}, r"mask must be .* \(150, 203\), not \(100, 203\)"),
        ({"mask": MASK * 0.5}, "mask must be a bool or integer"),
        ({"mask": MASK | True}, "whole picture"),
        ({"hints": PAINTING}, "hints must be an H x W x 4"),
        ({"lines_mode": "replace"}, "needs lines"),
        ({"lines_mode": "ad"}, "Did you mean 'add'"),
        ({"scale": 2}, "scale must be"),
        ({"region": np.s_[200:, :]}, "region must be"),
    ],
)
def test_a_wrong_argument_is_named(restorer, change, message):
    with pytest.raises(MuralError, match=message):
        restorer(**{"image": PAINTING, "mask": MASK} | change)


@pytest.mark.parametrize("seed", range(5))
def test_windows_cover_each_hole_once(seed):
    mask = flaking(np.random.default_rng(seed), 900, 0.01 + 0.1 * seed)[: 601 + seed]
    covered = np.zeros(mask.shape, int)
    for window in windows_for(mask):
        covered[window.core] += 1
        assert max(extent(window.context)) <= 416
    assert (covered[mask] == 1).all()


def test_the_networks_work_follows_the_damage_and_not_the_scan():
    for side in (1000, 4000):
        windows = windows_for(box_mask((side, side), (100, 100, 30, 30), (800, 700, 20, 40)))
        assert sum(np.prod(window.shape) for window in windows) < 40_000
