"""What the bundled restorer's fills look like: colour, grain, large holes, rims, hints and fine scans."""

import cv2
import numpy as np
import pytest
from helpers import box_mask

from muraldata import Restorer, paint
from muraldata.evaluation.metrics import psnr
from muraldata.imaging.morphology import dilate
from muraldata.masks.generate import losses, strokes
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
