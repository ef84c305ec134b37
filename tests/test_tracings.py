"""Painters' tracings: photographed, placed by points, bent onto the paint, and corrected by `restore`."""

import json

import cv2
import numpy as np
import pytest
from helpers import DATA, box_mask, cli, needs_data, save

from muraldata import MuralError, paint, read_image
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import read_drawing
from muraldata.lines.offset import find_offset
from muraldata.lines.placement import Placement, fit_points, similarity
from muraldata.lines.registration import refine

SHAPE = (240, 320)
PAINTING, LINES = paint(1, *SHAPE)
HOLES = box_mask(SHAPE, (80, 120, 60, 70))
DAMAGED = np.where(HOLES[..., None], np.uint8(255), PAINTING)
STROKES = np.argwhere(LINES)[:, ::-1] + 0.5
ROWS, COLUMNS = np.mgrid[0:1:240j, 0:1:320j]


def moved(lines, degrees, shift, scale=1, size=None):
    """The lines after that motion, and the motion as a function of points."""
    height, width = lines.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
    matrix[:, 2] += shift
    ink = cv2.warpAffine(np.uint8(255) * lines, matrix, size or (width, height))
    return ink > 110, lambda points: similarity(matrix)(points - 0.5) + 0.5


def share_within(lines, reference, pixels):
    return np.count_nonzero(lines & dilate(reference, pixels)) / np.count_nonzero(lines)


LIGHTS = {
    "from one side": 0.95 - 0.6 * COLUMNS,
    "vignette": 0.9 - (COLUMNS - 0.5) ** 2 - (ROWS - 0.4) ** 2,
    "shadow": cv2.GaussianBlur(np.where(COLUMNS + 0.4 * ROWS > 0.8, 0.5, 0.9), (0, 0), 6),
    "dim": np.full(SHAPE, 0.35),
}


@pytest.mark.parametrize("light", LIGHTS)
def test_a_tracing_photographed_in_uneven_light_gives_its_strokes(tmp_path, light):
    paper = np.where(LINES, 70, 250) * LIGHTS[light] + np.random.default_rng(0).normal(0, 1.5, SHAPE)
    photograph = (paper[..., None] * (1, 0.95, 0.85)).astype(np.uint8)
    lines = read_drawing(save(tmp_path / "a.jpg", photograph, quality=92))
    assert np.count_nonzero(lines ^ LINES) < 0.02 * LINES.sum()


def test_a_dense_drawing_whose_soft_strokes_cover_most_of_the_sheet_is_read(tmp_path):
    hatching = (np.indices((1000, 1000)) % 19 < 5).any(axis=0)
    sheet = cv2.resize(np.uint8(255) * ~hatching, (256, 256), interpolation=cv2.INTER_AREA)
    assert np.median(sheet) < 220
    lines = read_drawing(save(tmp_path / "a.png", sheet))
    assert lines[sheet < 110].all() and not lines[sheet > 210].any()


@pytest.mark.parametrize(("degrees", "scale"), [(90, 1), (200, 2.6), (-35, 0.8)])
def test_two_pairs_of_points_place_a_turned_tracing_of_another_size(degrees, scale):
    tracing, motion = moved(LINES, degrees, (400, 400), scale, size=(1100, 1100))
    points = np.array([(30.0, 40.0), (290.0, 200.0)])
    placed = fit_points(motion(points), points).apply(tracing, SHAPE)
    assert share_within(placed, LINES, 1) > 0.999 and share_within(LINES, placed, 1) > 0.99
    assert placed.sum() == pytest.approx(LINES.sum(), rel=0.25)


def test_three_pairs_place_a_tracing_that_was_photographed_from_behind():
    points = np.array([(30, 40), (290, 60), (100, 200)])
    assert np.array_equal(fit_points((320, 0) + points * (-1, 1), points).apply(LINES[:, ::-1], SHAPE), LINES)


def test_a_tracing_passes_through_every_one_of_many_points():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 240, (7, 2))[[0, 0, 1, 2, 3, 4, 5, 6]]
    on_tracing = 3 * points + 12 * np.sin(points[:, ::-1] / 40)
    assert np.abs(fit_points(on_tracing, points).to_tracing(points) - on_tracing).max() < 0.1


@pytest.mark.parametrize("points", [[], [(1, 2)], [(5, 5), (5, 6)], [(0, 0), (np.nan, 90)]])
def test_points_that_place_nothing_are_refused(points):
    with pytest.raises(MuralError, match="points"):
        fit_points(points, points)


def test_a_hairline_survives_placing_across_tiles():
    hairline = cv2.circle(np.zeros((3600, 3600), np.uint8), (1800, 1800), 1500, 1).view(bool)
    placed = fit_points([(0, 0), (3600, 3600)], [(0, 0), (1200, 1200)]).apply(hairline, (1200, 1200))
    assert cv2.connectedComponents((~placed).view(np.uint8), connectivity=4)[0] == 3


@pytest.fixture(scope="module")
def freehand():
    """A cropped tracing at twice the size that strays by some pixels, and the picture's point for each of its own."""

    def to_picture(points):
        return points / 2 + (20, 10) + 4 * np.sin(points[:, ::-1] / 110)

    tracing = Placement(to_picture).apply(LINES, (440, 560))
    points = np.array([(60.0, 60.0), (500.0, 380.0)])
    return tracing, to_picture, fit_points(points, to_picture(points) + np.array([(2, -1), (-2, 2)]))


def test_a_freehand_tracing_is_bent_onto_the_paint_and_across_the_holes(freehand):
    tracing, to_picture, rough = freehand
    strokes = np.argwhere(tracing)[:, ::-1] + 0.5
    in_holes = HOLES[tuple(to_picture(strokes).astype(int).T[::-1])]

    def errors_px(placement):
        return np.linalg.norm(placement.to_tracing(to_picture(strokes)) - strokes, axis=1) / 2

    errors = errors_px(refine(rough, tracing, DAMAGED, HOLES))
    assert errors_px(rough).mean() > 4 and errors.mean() < 0.7 and errors[in_holes].mean() < 1


def test_what_lies_in_the_holes_has_no_say(freehand):
    tracing, _, rough = freehand
    decoy = np.where(HOLES[..., None], np.roll(PAINTING, 5, axis=1), PAINTING)
    first, second = (refine(rough, tracing, image, HOLES).to_tracing(STROKES) for image in (DAMAGED, decoy))
    assert np.array_equal(first, second)
    drawing = moved(LINES, 1.5, (7, 0))[0]
    assert np.array_equal(*(find_offset(drawing, image, HOLES).matrix for image in (DAMAGED, decoy)))


def test_a_tracing_with_nothing_to_hold_on_to_stays_where_it_was_put(freehand):
    tracing, _, rough = freehand
    far_away = fit_points([(9000, 0), (9100, 0)], [(0, 0), (100, 0)])
    for placement, image in ((rough, np.full_like(PAINTING, 120)), (far_away, PAINTING)):
        refined = refine(placement, tracing, image, HOLES)
        assert np.abs(refined.to_tracing(STROKES) - placement.to_tracing(STROKES)).max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_offset_is_found_to_within_a_pixel(seed):
    rng = np.random.default_rng(seed)
    painting, lines = paint(seed, *SHAPE)
    drawing, motion = moved(lines, rng.uniform(-2.5, 2.5), rng.uniform(-7, 7, 2), rng.uniform(0.99, 1.01))
    found = similarity(find_offset(drawing, painting, HOLES).matrix)
    assert np.linalg.norm(found(STROKES) - motion(STROKES), axis=1).max() < 1


def test_a_shift_of_a_few_pixels_is_found_on_a_large_scan():
    scan, lines = np.tile(PAINTING, (9, 9, 1)), np.tile(LINES, (9, 9))
    offset = find_offset(np.roll(lines, (3, -4), axis=(0, 1)), scan, np.zeros_like(lines))
    corners = np.array([(0, 0), (2880, 2160)])
    assert np.abs(similarity(offset.matrix)(corners) - corners - (-4, 3)).max() < 0.5


LEFT_ALONE = {
    "aligned": LINES,
    "only in the holes": np.roll(LINES, 4, axis=1) & HOLES,
    "overshooting the holes": np.roll(LINES, 30, axis=0) & dilate(HOLES, 8),
    "of another picture": paint(2, *SHAPE)[1],
    "empty": LINES & False,
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_a_drawing_is_not_moved_without_good_cause(name):
    assert find_offset(LEFT_ALONE[name], DAMAGED, HOLES) is None


def test_restore_corrects_an_offset_says_so_and_records_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "scan.png", DAMAGED)
    save(tmp_path / "mask.png", HOLES)
    askew = moved(LINES, 1.5, (7, 0))[0]

    def run(lines, *options):
        save(tmp_path / "lines.png", ~lines)
        layers = ["--mask", "mask.png", "--lines", "lines.png", "--lines-mode", "replace"]
        output = cli("restore", "scan.png", *layers, *options, "-o", "new.png")
        offset = json.loads((tmp_path / "new.json").read_bytes())["guide"]["corrected_offset"]
        assert ("has been aligned" in output) == (offset is not None)
        error = np.abs(read_image("new.png")[HOLES] - PAINTING[HOLES].astype(int)).mean()
        return read_drawing("new.lines-used.png"), offset, error

    used, offset, aligned_error = run(LINES)
    assert np.array_equal(used, LINES) and offset is None
    used, offset, askew_error = run(askew, "--no-align")
    assert np.array_equal(used, askew) and offset is None
    used, offset, error = run(askew)
    assert share_within(used, LINES, 1) > 0.999 and offset["degrees"] == pytest.approx(-1.5, abs=0.1)
    assert error - aligned_error < 0.25 * (askew_error - aligned_error)


@needs_data
def test_a_real_tracing_comes_to_the_same_place_from_different_points():
    image = read_image(DATA / "tracings/photographs/A-1.jpg")
    tracing = read_drawing(DATA / "tracings/drawings/A-1.jpg")
    by_rosettes = fit_points([(974, 1686), (3480, 1034)], [(266, 647), (1341, 365)])
    by_carpets = fit_points([(1253, 2157), (3149, 1239)], [(378, 856), (1209, 454)])
    points = np.mgrid[200:1200:50, 200:900:50].reshape(2, -1).T.astype(float)

    def gap_px(first, second):
        return np.median(np.linalg.norm(first.to_tracing(points) - second.to_tracing(points), axis=1)) / 2.3

    refined = [refine(rough, tracing, image, np.zeros(image.shape[:2], bool)) for rough in (by_rosettes, by_carpets)]
    assert gap_px(by_rosettes, by_carpets) > 5 and gap_px(*refined) < 1
