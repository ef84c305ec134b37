"""Finding damage from a few dabs."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from bench_finding import iou, proposals

import muraldata
from muraldata import DamageDetector, MuralError, find_damage

PLASTER = (205, 195, 175)
RED = (150, 60, 45)
BLUE = (60, 90, 140)
SHAPE = (150, 601)  # two tiles wide, and odd


def discs(*circles, shape=SHAPE):
    layer = np.zeros(shape, np.uint8)
    for x, y, radius in circles:
        cv2.circle(layer, (x, y), radius, 1, cv2.FILLED)
    return layer.view(bool)


def wall(losses, seed=0):
    """Red paint above blue, with plaster in the losses."""
    image = np.full((*losses.shape, 3), RED, float)
    image[75:] = BLUE
    image[losses] = PLASTER
    return (image + np.random.default_rng(seed).normal(0, 3, image.shape)).astype(np.uint8)


LOSSES = discs((60, 70, 35), (300, 80, 20), (560, 30, 6), (450, 120, 4))
IMAGE = wall(LOSSES)
DAMAGED = discs((60, 70, 6))
INTACT = discs((170, 30, 6), (170, 120, 6))
NO_DABS = np.zeros(SHAPE, bool)


@pytest.fixture(scope="module")
def detector():
    return DamageDetector().learn(IMAGE, DAMAGED, INTACT)


def test_one_dab_finds_far_and_small_losses_to_their_rims():
    found = find_damage(IMAGE, DAMAGED, INTACT)
    assert found.dtype == bool
    assert iou(found, LOSSES) > 0.98
    assert iou(found[:, 400:], LOSSES[:, 400:]) > 0.9


@pytest.mark.parametrize("width_px", [1, 2])
def test_a_dab_on_a_loss_finds_a_thin_crack_of_its_colour(width_px):
    crack = np.zeros(SHAPE, bool)
    for x in range(340, 540):
        y = round(75 + 50 * np.sin(x / 60))
        crack[y : y + width_px, x] = True
    found = find_damage(wall(LOSSES | crack), DAMAGED, INTACT)
    assert found[crack].mean() > 0.9
    assert iou(found, LOSSES | crack) > 0.97


def test_texture_tells_damage_from_paint_of_the_same_colour():
    rng = np.random.default_rng(0)
    rough = discs((70, 75, 55), (480, 75, 55))
    image = (np.array(RED) + rng.normal(size=(*SHAPE, 1)) * np.where(rough, 9, 1)[..., None]).astype(np.uint8)
    assert iou(find_damage(image, discs((70, 75, 8), (480, 75, 8)), discs((270, 75, 8), (580, 20, 8))), rough) > 0.75


def test_a_dab_clears_paint_that_looks_just_like_damage():
    loss = discs((60, 70, 35))
    halo = discs((500, 70, 35))
    found = find_damage(wall(loss | halo), DAMAGED, INTACT | discs((500, 70, 6)))
    assert iou(found, loss) > 0.9


def test_correcting_the_largest_errors_leads_to_the_damage_of_a_painting():
    image = muraldata.paint(3, 160, 160)[0].copy()
    truth = discs((40, 50, 22), (120, 110, 14), (100, 30, 5), shape=(160, 160))
    image[truth] = (170, 140, 110)
    *_, found = proposals(find_damage, image, truth)
    assert iou(found, truth) > 0.95


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 5), (37, 41)])
def test_dabs_are_obeyed_even_where_they_make_no_sense(shape):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(np.prod(shape)) % 5).reshape(shape)
    found = find_damage(rng.integers(256, size=(*shape, 3), dtype=np.uint8), labels == 0, labels == 1)
    assert found[labels == 0].all()
    assert not found[labels == 1].any()


def test_any_integers_and_layouts_give_the_same_result_silently(detector, capfd):
    image = np.asfortranarray(IMAGE)
    damaged = DAMAGED * np.int32(256)
    intact = INTACT * np.int8(-1)
    for array in (image, damaged, intact):
        array.flags.writeable = False
    assert np.array_equal(find_damage(image, damaged, intact, jobs=2), detector.find(IMAGE, DAMAGED, INTACT, jobs=1))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("image", "damaged", "intact", "message"),
    [
        (IMAGE, NO_DABS, INTACT, "Dab some damage first"),
        (IMAGE, DAMAGED, NO_DABS, "Dab some intact paint first"),
        (IMAGE, NO_DABS, NO_DABS, "Dab some damage and some intact paint"),
        (IMAGE, DAMAGED | discs((570, 9, 0)), INTACT | discs((570, 9, 3)), "overlaps .* at x = 570, y = 9"),
        (IMAGE, DAMAGED.T, INTACT, r"damaged must be .* shape \(150, 601\)"),
        (IMAGE / 255, DAMAGED, INTACT, "image must be an H x W x 3 uint8"),
    ],
)
def test_bad_input_is_named(image, damaged, intact, message):
    with pytest.raises(MuralError, match=message):
        find_damage(image, damaged, intact)


def test_bad_requests_to_a_detector_are_named(detector):
    with pytest.raises(MuralError, match="Dab some damage and"):
        DamageDetector().find(IMAGE)
    with pytest.raises(MuralError, match="reduction must be"):
        detector.find(IMAGE, reduction=0)
    with pytest.raises(MuralError, match="region must be"):
        detector.find(IMAGE, region=np.s_[200:300, :])
    with pytest.raises(MuralError, match=r"overlaps .* at x = 60, y = 70"):
        detector.find(IMAGE, DAMAGED, discs((60, 70, 0)), region=np.s_[50:, 50:])


@pytest.mark.parametrize("reduction", [1, 3])
def test_a_region_is_that_part_of_the_whole(reduction):
    rng = np.random.default_rng(0)
    noise = cv2.resize(rng.integers(256, size=(30, 120, 3), dtype=np.uint8), SHAPE[::-1])  # many close calls
    learnt = DamageDetector().learn(noise, DAMAGED, INTACT)
    whole = learnt.find(noise, DAMAGED, INTACT, reduction=reduction)
    assert 0.02 < whole.mean() < 0.98
    for top, left in rng.integers((150 // reduction, 600 // reduction), size=(4, 2)):
        region = np.s_[top * reduction :, left * reduction : (left + 70) * reduction]
        part = learnt.find(noise, DAMAGED, INTACT, region=region, reduction=reduction)
        assert np.array_equal(part, whole[top:, left : left + 70])


@pytest.mark.parametrize("reduction", [2, 5, 16])
def test_an_overview_shows_the_same_damage(detector, reduction):
    overview = detector.find(IMAGE, region=np.s_[7:, 3:], reduction=reduction)
    assert iou(overview, LOSSES[7::reduction, 3::reduction]) > 0.9


def test_a_huge_scan_is_read_only_around_the_dabs_and_the_region():
    """Nothing else could be done in time: this picture has 400 MP, which repeat one row."""
    side = 20_000
    row = np.full((side, 3), RED, np.uint8)
    row[9000:9100] = PLASTER
    damaged = np.zeros((side, side), bool)  # pages that are never written take no memory
    intact = np.zeros((side, side), bool)
    damaged[500:510, 9040:9050] = True
    intact[500:510, 9500:9510] = True
    image = np.broadcast_to(row, (side, side, 3))
    found = DamageDetector().learn(image, damaged, intact).find(image, region=np.s_[15_000:15_010, 8990:9110])
    assert np.array_equal(found, image[:10, 8990:9110, 0] == PLASTER[0])


def test_what_was_learnt_applies_to_the_next_picture(detector):
    losses = discs((170, 30, 25), (400, 100, 30), shape=(140, 450))  # one is where an intact dab was
    assert iou(detector.find(wall(losses, seed=1)), losses) > 0.97


def test_learning_goes_on_in_the_next_picture_and_leaves_the_old_detector_alone(detector):
    soot = discs((400, 40, 20), (520, 110, 15))
    image = wall(LOSSES, seed=1)
    image[soot] = (30, 30, 25)
    further = detector.learn(image, discs((400, 40, 5)), NO_DABS)
    assert iou(further.find(image), LOSSES | soot) > 0.9
    assert iou(detector.find(image), LOSSES) > 0.97
    assert further.is_trained
    assert not DamageDetector().is_trained


def test_it_loads_no_torch():
    code = "import sys, muraldata; muraldata.find_damage; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
