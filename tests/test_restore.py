import hashlib
import json

import numpy as np
import pytest
import pyvips
from helpers import DATA, box_mask, cli, contents, needs_data, save
from PIL import Image

from muraldata import Restorer, paint, read_image, restore, train
from muraldata.evaluation.metrics import psnr
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import read_drawing
from muraldata.masks.read import read_mask

PAINTING, LINES = paint(77, 150, 203)
MASK = box_mask(PAINTING.shape, (50, 60, 36, 50), (0, 180, 20, 23))
DAMAGED = np.where(MASK[..., None], np.uint8(255), PAINTING)


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "scan.png", DAMAGED)
    save(tmp_path / "mask.png", MASK)
    return tmp_path


def stored(path):
    return pyvips.Image.new_from_file(path, revalidate=True)


SCANS = {
    "rgb.png": lambda image: image,
    "alpha.png": lambda image: image.bandjoin(255),
    "grey.tif": lambda image: image.colourspace("b-w"),
    "deep.png": lambda image: (image * 256 + 77).cast("ushort").copy(interpretation="rgb16"),
    "p3.tif": lambda image: image.icc_transform("p3", input_profile="srgb", depth=16),
    "cmyk.tif": lambda image: image.icc_transform("cmyk", input_profile="srgb", black_point_compensation=True),
}


@pytest.mark.parametrize("name", SCANS)
def test_only_the_holes_change_and_depth_profile_and_resolution_stay(case, name):
    for prefix, pixels in (("", DAMAGED), ("true-", PAINTING)):
        image = pyvips.Image.new_from_array(pixels, interpretation="srgb").copy(xres=20, yres=20)
        SCANS[name](image).write_to_file(prefix + name)
    save(case / "drawing.png", ~LINES)
    restore(name, "mask.png", "new-" + name, lines="drawing.png")
    before, after = stored(name), stored("new-" + name)
    assert np.array_equal(before.numpy()[~MASK], after.numpy()[~MASK])
    assert (after.format, after.interpretation, after.xres) == (before.format, before.interpretation, before.xres)
    if before.get_typeof("icc-profile-data"):
        assert after.get("icc-profile-data") == before.get("icc-profile-data")
    ours, truth = read_image("new-" + name), read_image("true-" + name)
    assert psnr(ours, truth, MASK) > 17 and np.abs(ours[MASK].mean(axis=0) - truth[MASK].mean(axis=0)).max() < 12


def test_a_scan_that_is_turned_by_its_exif_tag_comes_back_upright(case):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(case / "turned.jpg", np.rot90(DAMAGED), exif=exif)
    for output in ("a.png", "b.tif"):
        restore("turned.jpg", "mask.png", output)
        assert np.array_equal(read_image(output)[~MASK], read_image("turned.jpg")[~MASK])


@pytest.mark.parametrize("radius", [1, 8, 9, 30])
def test_dilating_grows_a_mask_by_its_radius(radius):
    grown = dilate(box_mask((99, 99), (49, 49, 1, 1)), radius)
    assert grown[49].sum() == grown[:, 49].sum() == 2 * radius + 1


def test_the_record_tells_the_invented_from_the_original(case):
    cli("restore", "scan.png", "--mask", "mask.png", "--dilate", 3, "-o", "new.png")
    used, fill, record = read_mask("new.mask-used.png")[0], stored("new.fill.png").numpy(), case / "new.json"
    assert used[47:89, 70].all() and not used[46, 70]
    assert np.array_equal(np.where(fill[..., 3:] > 0, fill[..., :3], DAMAGED), read_image("new.png"))
    assert np.array_equal(fill[..., 3] > 0, used) and (case / "new.sheet.png").exists()
    record = json.loads(record.read_text())
    assert record["inputs"]["image"]["sha256"] == hashlib.sha256((case / "scan.png").read_bytes()).hexdigest()
    assert record["settings"]["dilate"] == 3 and record["checkpoint"]["model"] == "lite"


def test_the_rim_of_the_damage_is_not_drawn(case):
    save(case / "scan.png", np.where(MASK[..., None], 255, np.full_like(PAINTING, 90)))
    restore("scan.png", "mask.png", "new.png")
    assert not read_drawing("new.lines.png").any()
    error = read_image("new.png")[MASK] - 90.0
    assert abs(error.mean()) < 1.5 and np.abs(error).max() <= 4


def test_a_painters_strokes_in_the_holes_are_merged_and_followed(case):
    restore("scan.png", "mask.png", "alone.png")
    save(case / "strokes.png", np.dstack([0 * PAINTING, np.uint8(255) * (LINES & MASK)]))
    restore("scan.png", "mask.png", "guided.png", lines="strokes.png")
    assert np.array_equal(read_drawing("guided.lines-used.png"), read_drawing("alone.lines.png") | LINES & MASK)
    assert psnr(read_image("guided.png"), PAINTING) > psnr(read_image("alone.png"), PAINTING) + 0.5


def test_a_drawing_completed_in_place_is_never_lost(case):
    restore("scan.png", "mask.png", "new.png")
    completed = save(case / "new.lines.png", ~LINES).read_bytes()
    assert "has been edited" in cli("restore", "scan.png", "--mask", "mask.png", "-o", "new.png", status=1)
    cli("restore", "scan.png", "--mask", "mask.png", "--lines", "new.lines.png", "-o", "new.png")
    assert (case / "new.lines.png").read_bytes() == completed


def test_scanet_is_guided_by_a_sketch(built, case):
    run = train(built, run="run", model="scanet", steps=1, batch_size=1, crop=32, perceptual="none", val_pairs=1)
    restore("scan.png", "mask.png", "new.png", checkpoint=run.best)
    assert json.loads((case / "new.json").read_text())["guide"]["kind"] == "sketch"


@pytest.mark.parametrize(
    ("mask", "extra", "message"),
    [
        (0 * MASK, [], "is empty"),
        (MASK | True, [], "whole picture"),
        (~MASK, [], "--invert, or confirm it with --large-mask"),
        (MASK[:100], [], "203 x 100 px, but its picture is 203 x 150 px"),
        (MASK, ["--checkpoint", "scan.png"], "not a muraldata checkpoint"),
        (MASK, ["-o", "scan.png"], "would overwrite"),
        (MASK, ["-o", "mask.png"], "would overwrite"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(case, mask, extra, message):
    save(case / "mask.png", mask.astype(bool))
    before = contents(case)
    output = [] if "-o" in extra else ["-o", "new.png"]
    assert message in cli("restore", "scan.png", "--mask", "mask.png", *output, *extra, status=1)
    assert contents(case) == before


def test_the_record_never_replaces_another_file_or_another_results_record(case):
    (case / "scan.json").write_text('{"catalogue": 17}')
    restore("scan.png", "mask.png", "other.tif")
    before = contents(case)
    for output in ("scan.tif", "other.png"):
        assert "Choose another name" in cli("restore", "scan.png", "--mask", "mask.png", "-o", output, status=1)
    assert contents(case) == before


def test_folders_are_paired_by_name_and_strays_are_named(case):
    for name in ("scans/a.jpg", "scans/b.png"):
        save(case / name, DAMAGED)
    for name in ("masks/a.png", "masks/c.png"):
        save(case / name, MASK)
    output = cli("restore", "scans", "--mask", "masks", "-o", "new", status=1)
    assert "no mask named b" in output and "c.png: no picture" in output and (case / "new/a.png").exists()


@needs_data
def test_the_real_damaged_murals_restore(tmp_path):
    folder = DATA / "damaged/dunhuang"
    result = restore(folder / "images", folder / "masks", tmp_path, lines=folder / "lines")
    assert len(result.outputs) == 3 and not result.failed
    for path in result.outputs:
        hole = read_mask(folder / "masks" / path.name)[0]
        published = read_image(folder / "published" / path.name)
        assert psnr(read_image(path), published, hole) > 17


def test_a_stroke_that_overshoots_keeps_the_extracted_lines_unless_told_to_replace_them(case):
    stroke = box_mask(PAINTING.shape, (66, 20, 2, 130))
    save(case / "stroke.png", ~stroke)
    command = ["restore", "scan.png", "--mask", "mask.png", "-o", "new.png"]
    cli(*command)
    extracted = read_drawing("new.lines.png")

    assert "added to the lines" in cli(*command, "--lines", "stroke.png")
    assert extracted.any() and np.array_equal(read_drawing("new.lines-used.png"), extracted | stroke)
    assert "replaced the extracted" in cli(*command, "--lines", "stroke.png", "--lines-mode", "replace")
    assert np.array_equal(read_drawing("new.lines-used.png"), stroke)
    assert "Lines: none" in cli(*command, "--lines-mode", "none")
    assert not read_drawing("new.lines-used.png").any()
    cli(*command)
    assert not (case / "new.lines-used.png").exists()

    assert "needs a drawing" in cli(*command, "--lines-mode", "replace", status=2)
    assert "would ignore" in cli(*command, "--lines", "stroke.png", "--lines-mode", "none", status=2)


def test_repeated_masks_are_joined(case):
    crack = box_mask(PAINTING.shape, (120, 10, 3, 90))
    save(case / "crack.png", crack)
    cli("restore", "scan.png", "--mask", "mask.png", "--mask", "crack.png", "-o", "new.png")
    assert np.array_equal(read_mask("new.mask-used.png")[0], MASK | crack)
    inputs = json.loads((case / "new.json").read_text())["inputs"]
    assert [entry["file"] for entry in inputs.values()] == ["scan.png", "mask.png", "crack.png"]

    for name, pixels in {"scans/a": DAMAGED, "scans/b": DAMAGED, "losses/a": MASK, "cracks/a": crack}.items():
        save(case / f"{name}.png", pixels)
    save(case / "cracks/b.png", crack)
    assert not restore("scans", ["losses", "cracks"], "all", lines_mode="none").failed
    assert np.array_equal(read_mask("all/a.mask-used.png")[0], MASK | crack)
    assert np.array_equal(read_mask("all/b.mask-used.png")[0], crack)


WALLS = {
    "dark": PAINTING // 4,
    "pale": 255 - (255 - PAINTING) // 4,
    "black with highlights": (255 * (PAINTING / 255) ** 9).astype(np.uint8),
    "overexposed": (PAINTING * 2.5).clip(0, 255).astype(np.uint8),
}


@pytest.mark.parametrize("wall", WALLS)
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_paint_on_a_flattened_copy_of_the_scan_is_neither_mask_nor_drawing(case, wall, suffix):
    save(case / "scan.png", WALLS[wall])
    flat = save(case / f"flat{suffix}", np.where(MASK[..., None], np.uint8([255, 0, 0]), WALLS[wall]), quality=92)
    assert "photograph" in cli("restore", "scan.png", "--mask", flat, "--large-mask", "-o", "new.png", status=1)
    output = cli("restore", "scan.png", "--mask", "mask.png", "--lines", flat, "-o", "new.png", status=1)
    assert "photograph" in output and not (case / "new.png").exists()


def test_a_cut_out_of_the_scan_is_not_its_own_mask(case):
    save(case / "scan.png", np.dstack([PAINTING, np.uint8(255) * MASK]))
    save(case / "copy.png", np.dstack([PAINTING, np.uint8(255) * MASK]))
    assert "whole picture" in cli("restore", "scan.png", "--mask", "copy.png", "-o", "new.png", status=1)


def test_the_file_holds_what_the_restorer_gives_for_arrays(case):
    restore("scan.png", "mask.png", "new.png")
    assert np.array_equal(read_image("new.png"), Restorer()(DAMAGED, MASK))
