"""What the bundled restorer's fills look like: colour, grain, large holes, rims, hints and fine scans."""

import copy
import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import box_mask

from muraldata import Restorer, paint
from muraldata.evaluation.metrics import detail, psnr
from muraldata.imaging.morphology import dilate
from muraldata.masks.generate import losses, strokes
from muraldata.models import texture
from muraldata.restoration import adapting
from muraldata.restoration.rims import with_stained_rims

RED, BLUE, OCHRE = (170, 50, 40), (40, 70, 170), (190, 150, 90)


@pytest.fixture(scope="module")
def restorer():
    return Restorer(device="cpu", jobs=1)


def grainy_wall(side, colour=OCHRE):
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((side, side), np.float32), (0, 0), 0.8)
    return (colour + 5 / noise.std() * noise[..., None]).round().astype(np.uint8)


def grain(picture):
    grey = picture.mean(axis=2, dtype=np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 1.5)


def test_a_hole_larger_than_a_window_is_filled_without_seams(restorer):
    ramp = np.linspace(0, 1, 800)[None, :, None]
    wall = np.repeat((1 - ramp) * (150, 70, 50) + ramp * (180, 130, 90), 800, axis=0).round().astype(np.uint8)
    mask = box_mask(wall.shape, (130, 130, 540, 540))
    restored = restorer(wall, mask)
    smooth = cv2.blur(restored.astype(np.float32), (5, 5))
    assert psnr(restored, wall, mask) > 26 and max(np.abs(np.diff(smooth, axis=axis)).max() for axis in (0, 1)) < 1.5


@pytest.mark.parametrize("stain", [255, 20])
def test_a_stained_rim_outside_the_mask_does_not_colour_the_fill(restorer, stain):
    wall, mask = grainy_wall(160), box_mask((160, 160), (50, 50, 40, 60))
    stained = np.where(dilate(mask, 2)[..., None], (wall + 0.7 * (stain - wall.astype(int))).astype(np.uint8), wall)
    assert np.abs(restorer(stained, mask)[mask].mean(axis=0) - OCHRE).max() < 3


def test_a_sound_rim_is_not_hidden():
    hidden, rim = 0, 0
    for seed in range(6):
        holes = (losses, strokes)[seed % 2](np.random.default_rng(seed), 256, 0.25)
        hidden += np.count_nonzero(with_stained_rims(paint(seed, 256, 256)[0], holes) & ~holes)
        rim += np.count_nonzero(dilate(holes, 2) & ~holes)
    assert hidden / rim < 0.05


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_dab_decides_the_colour_of_its_outlined_region_alone(restorer, scale):
    wall, mask = grainy_wall(400), box_mask((400, 400), (120, 100, 110, 200))
    lines, hints = np.zeros(mask.shape, np.uint8), np.zeros((400, 400, 4), np.uint8)
    for left, colour in ((115, RED), (205, BLUE)):  # the first lies across a tile's border
        cv2.rectangle(lines, (left, 140), (left + 75, 215), 1, 3)
        hints[150:156, left + 10 : left + 16] = (*colour, 255)
    lines[138:143, 150:153] = 0  # a painter's outline has small gaps
    restored = restorer(wall, mask, lines, hints, scale=scale)
    for left, colour in ((115, RED), (205, BLUE)):
        inside = cv2.blur(restored, (7, 7))[150:205, left + 10 : left + 65]
        assert np.abs(inside.astype(int) - colour).max() < 10
    unhinted = restorer(wall, mask, lines, scale=scale)
    outside = np.s_[120:133, 100:300]
    assert np.abs(restored[outside].mean(axis=(0, 1)) - unhinted[outside].mean(axis=(0, 1))).max() < 2


@pytest.mark.parametrize("colour", [(90, 90, 90), (10, 170, 150), (250, 245, 235), (15, 12, 20)])
def test_a_flat_wall_stays_flat(restorer, colour):
    wall, mask = np.full((150, 200, 3), colour, np.uint8), box_mask((150, 200), (50, 60, 50, 70))
    assert np.abs(restorer(wall, mask).astype(int) - colour).max() <= 2


def test_a_fill_has_the_grain_of_its_wall(restorer):
    mask = box_mask((200, 200), (60, 50, 70, 90))
    assert 0.8 < detail(restorer(grainy_wall(200), mask), grainy_wall(200), mask) < 1.2


@pytest.mark.parametrize("side", [600, 1500])
def test_a_large_hole_has_grain_but_no_lattice_and_no_repeated_stamp(restorer, side):
    wall = grainy_wall(side + 300)
    mask = box_mask(wall.shape, (150, 150, side, side))
    restored = restorer(wall, mask, lines_mode="none")
    assert 0.8 < detail(restored, wall, mask) < 1.2

    fill = grain(restored)[150:-150, 150:-150]
    power = np.abs(np.fft.fft2(fill * np.outer(np.hanning(side), np.hanning(side)))) ** 2
    # The power of noise is exponentially distributed, so among a million bins the greatest is about 14 times the mean.
    around = cv2.blur(np.fft.fftshift(power), (31, 31))
    assert (np.fft.fftshift(power) / around).max() < 30
    correlation = np.fft.fftshift(np.fft.ifft2(power).real) / power.mean()
    correlation[side // 2 - 5 : side // 2 + 6, side // 2 - 5 : side // 2 + 6] = 0  # the grain's own width
    assert correlation.max() < 0.05


def test_a_deep_hole_gets_the_flecks_of_its_wall_but_not_its_strokes(restorer):
    wall = grainy_wall(400)
    for x, y in np.random.default_rng(0).integers(400, size=(900, 2)).tolist():
        cv2.circle(wall, (x, y), 2, (235, 200, 150), -1)
    wall[95:98] = wall[:, 300:303] = (40, 30, 30)
    mask = box_mask(wall.shape, (120, 120, 150, 150))
    fill, original = (picture[135:255, 135:255, 0] for picture in (restorer(wall, mask), wall))
    flecks, original_flecks = (np.mean(red > np.median(red) + 25) for red in (fill, original))
    assert 0.5 < flecks / original_flecks < 1.5 and fill.min() > 150


def test_a_scan_of_four_times_the_resolution_restores_as_well_as_the_small_one(restorer):
    painting, lines = paint(11, 256, 256)
    mask = strokes(np.random.default_rng(0), 256, 0.2)

    def enlarged(layer, how):
        return cv2.resize(layer.astype(np.uint8), None, fx=4, fy=4, interpolation=how)

    scan, fine_mask = enlarged(painting, cv2.INTER_CUBIC), enlarged(mask, cv2.INTER_NEAREST)
    fine = restorer(scan, fine_mask, enlarged(255 * lines, cv2.INTER_LINEAR) > 127)
    assert restorer.working_scale(scan) <= 1 / 3 and restorer.working_scale(np.tile(painting, (4, 4, 1))) == 1
    ours, truth = (cv2.resize(picture, (256, 256), interpolation=cv2.INTER_AREA) for picture in (fine, scan))
    assert psnr(ours, truth, mask) > psnr(restorer(painting, mask, lines), painting, mask) - 0.3


def test_a_colour_follows_a_narrow_winding_ribbon(restorer):
    wall, lines = grainy_wall(200, (70, 150, 120)), np.zeros((200, 200), np.uint8)
    ribbon = np.zeros_like(lines)
    path = np.column_stack([np.arange(200), 100 + 25 * np.sin(np.arange(200) / 18)]).astype(np.int32)
    cv2.polylines(lines, [path], False, 1, 13)
    cv2.polylines(ribbon, [path], False, 1, 9)
    wall[lines > 0], wall[ribbon > 0] = (50, 30, 30), RED
    mask = box_mask(wall.shape, (50, 70, 100, 60))
    middle = ~dilate(ribbon == 0, 2) & box_mask(wall.shape, (50, 90, 100, 20))
    assert np.abs(restorer(wall, mask, lines > ribbon)[middle].mean(axis=0) - RED).max() < 25


def test_the_draft_continues_a_line_through_a_hole(restorer):
    wall, mask = grainy_wall(128), box_mask((128, 128), (40, 52, 48, 22))
    wall[63:66] = (50, 35, 30)
    draft = restorer.draft_lines(wall, mask)
    assert draft[61:68, 52:74].any(axis=0).all() and not draft[:58].any() and not draft[71:].any()


def test_adapting_fits_a_copy_of_the_model_to_the_wall(restorer, monkeypatch):
    rows, columns = np.ogrid[:128, :128]
    wall = np.where(((rows + columns) % 12 < 6)[..., None], np.uint8(RED), np.uint8(OCHRE))
    mask = box_mask(wall.shape, (50, 50, 24, 24))
    before = restorer(wall, mask, lines_mode="none")
    monkeypatch.setattr(adapting, "time", SimpleNamespace(monotonic=itertools.count().__next__))  # a step a second
    adapted = restorer.adapted(wall, mask, 16, np.zeros_like(mask))
    assert adapted.adaptation.steps == 16 and np.array_equal(restorer(wall, mask, lines_mode="none"), before)
    assert psnr(adapted(wall, mask, lines_mode="none"), wall, mask) > psnr(before, wall, mask) + 1


@pytest.mark.parametrize("seed", range(3))
def test_texture_that_is_mixed_around_the_holes_alone_is_that_of_the_whole_window(restorer, monkeypatch, seed):
    painting, lines = paint(seed, 160, 160)
    top, left = np.random.default_rng(seed).integers(130, size=2)
    mask = box_mask(painting.shape, (top, left, 29, 22))
    near = restorer(painting, mask, lines, lines_mode="replace")
    monkeypatch.setattr(texture, "REACH_CELLS", 100)
    assert np.abs(restorer(painting, mask, lines, lines_mode="replace").astype(int) - near).max() <= 1


def test_an_adapted_model_keeps_the_broad_colours_of_the_original(restorer):
    painting, lines = paint(4, 160, 160)
    mask = box_mask(painting.shape, (0, 30, 130, 130))
    reddened = copy.deepcopy(restorer.model).requires_grad_(False)
    reddened.last.bias[:4] += 0.5
    models = (restorer.model, reddened, adapting.Adapted(restorer.model, reddened))
    original, red, adapted = (
        m.inpaint([painting], [mask], [lines])[0, 25:105, 55:135].mean(axis=(0, 1)) for m in models
    )
    assert red[0] > original[0] + 10 and np.abs(adapted - original).max() < 1
