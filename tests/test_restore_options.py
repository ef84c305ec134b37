"""--hints, --scale and --adapt, through the command."""

import json

import numpy as np
import pytest
import pyvips
from helpers import box_mask, cli, save

from muraldata import Restorer, paint, read_image
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import read_drawing

PAINTING = paint(5, 128, 160)[0]
MASK = box_mask(PAINTING.shape, (30, 30, 60, 100))
DIVIDER = box_mask(PAINTING.shape, (26, 79, 68, 2))
LEFT, RIGHT = np.s_[45:75, 45:70], np.s_[45:75, 90:115]
GREEN = (40, 170, 90)
DAB = box_mask(PAINTING.shape, (58, 55, 5, 5))
HINTS = np.uint8([*GREEN, 255]) * DAB[..., None]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in {"scan": PAINTING, "mask": MASK, "lines": ~DIVIDER, "hints": HINTS}.items():
        save(tmp_path / f"{name}.png", pixels)
    return tmp_path


def run(*options, scan="scan.png", output="new.png", status=0):
    return cli("restore", scan, "--mask", "mask.png", "--lines", "lines.png", *options, "-o", output, status=status)


def off_green(path, part):
    return np.abs(read_image(path)[part].mean(axis=(0, 1)) - GREEN).max()


def record(folder):
    return json.loads((folder / "new.json").read_bytes())


@pytest.mark.parametrize("opacity", [255, 60])
def test_a_dab_colours_its_own_outlined_region(folder, opacity):
    save(folder / "hints.png", np.uint8([*GREEN, opacity]) * DAB[..., None])
    run(output="plain.png")
    run("--hints", "hints.png")
    assert off_green("new.png", LEFT) < 4 and off_green("plain.png", LEFT) > 30
    assert np.array_equal(read_image("new.png")[RIGHT], read_image("plain.png")[RIGHT])
    assert np.array_equal(read_image("new.png")[~MASK], PAINTING[~MASK])
    assert record(folder)["inputs"]["hints"]["file"] == "hints.png"


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("hints", ["hints.png", "p3-hints.png"])
def test_a_dab_keeps_its_look_on_a_display_p3_scan(depth, hints):
    for source, target, bits in (("scan.png", "p3.png", depth), ("hints.png", "p3-hints.png", 8)):
        image = pyvips.Image.new_from_file(source)
        image.icc_transform("p3", input_profile="srgb", depth=bits).write_to_file(target)
    run("--hints", hints, scan="p3.png")
    assert off_green("new.png", LEFT) < 6


@pytest.mark.parametrize("ground", [255, PAINTING], ids=["white", "the scan"])
def test_flattened_hints_are_refused(folder, ground):
    save(folder / "hints.png", np.where(DAB[..., None], GREEN, ground).astype(np.uint8))
    assert "layer of colour dabs alone" in run("--hints", "hints.png", status=1)
    assert not (folder / "new.png").exists()


def test_a_dab_outside_the_holes_is_reported(folder):
    save(folder / "hints.png", np.roll(HINTS, 50, axis=0))
    assert "No dab of hints.png lies in a hole" in run("--hints", "hints.png")


def test_hints_pair_by_name_and_not_every_scan_needs_any(folder):
    for name in "ab":
        save(folder / f"scans/{name}.png", PAINTING)
        save(folder / f"masks/{name}.png", MASK)
    for name in "ac":
        save(folder / f"dabs/{name}.png", HINTS)
    output = cli("restore", "scans", "--mask", "masks", "--hints", "dabs", "-o", "out", status=1)
    assert "c.png: no picture" in output and "Wrote 2 pictures" in output
    assert off_green("out/a.png", LEFT) < 4 and off_green("out/b.png", LEFT) > 30


def test_scale_is_announced_recorded_and_used(folder):
    assert "worked at 1/2 size" in run("--scale", 0.45) and record(folder)["scale"] == 0.5
    halved = read_image("new.png")
    assert np.array_equal(halved, Restorer()(PAINTING, MASK, DIVIDER, scale=0.5))
    assert "worked at" not in run() and record(folder)["scale"] == 1
    assert not np.array_equal(read_image("new.png"), halved)
    assert "at most 1" in run("--scale", 2, status=2)


def test_adapting_changes_only_the_fill_and_is_recorded(folder):
    run()
    plain, before = read_image("new.png"), record(folder)
    assert "Fitting the model" in run("--adapt", 0.5)
    adapted, after = read_image("new.png"), record(folder)
    assert before["adapted"] is None and after["adapted"]["seconds"] == 0.5 and after["adapted"]["steps"] >= 1
    assert after["checkpoint"] == before["checkpoint"]
    assert np.array_equal(adapted[~MASK], PAINTING[~MASK]) and not np.array_equal(adapted, plain)


def test_a_draft_adds_guessed_lines_in_the_holes_and_changes_no_fill(folder):
    cli("restore", "scan.png", "--mask", "mask.png", "-o", "plain.png")
    assert "lines-draft.png" in cli("restore", "scan.png", "--mask", "mask.png", "--draft", "-o", "new.png")
    guessed = read_drawing("new.lines-draft.png") ^ read_drawing("new.lines.png")
    assert guessed.any() and not guessed[~dilate(MASK, 4)].any() and "draft" in record(folder)["outputs"]
    assert np.array_equal(read_image("new.png"), read_image("plain.png"))
