"""The editor's server, asked as the page asks it."""

import json
import shlex
import shutil
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import pyvips
from editor_helpers import editing, wall
from helpers import SIZE, TARGET, box_mask, cli, contents, paint_folder, save

import muraldata
from muraldata import paint, read_image
from muraldata.base.files import sha256_of
from muraldata.dataset.storage.manifest import Manifest
from muraldata.editor.reach import reach_of
from muraldata.lines.drawings import is_edited, read_drawing
from muraldata.lines.settings import LineSettings
from muraldata.masks.read import read_mask
from muraldata.models.checkpoints import save_checkpoint
from muraldata.models.registry import build_model, model_spec
from muraldata.restoration.filling import Filler
from muraldata.restoration.levels import Level, block_means
from muraldata.restoration.threads import Workers


def random_strokes(client, rng, number, height, width):
    for _ in range(number):
        start = rng.uniform(0, (width, height))
        points = start + rng.normal(0, 14, (3, 2))
        client.stroke("damage", points, size=rng.uniform(8, 40))
        kind = rng.choice(["lines", "hints", "eraser", "undo"])
        if kind == "undo":
            client.post("undo")
        elif kind == "eraser":
            client.stroke("damage", points[:1], size=12, erase=True)
        else:
            client.stroke(kind, points[:2], size=3, colour=rng.integers(256, size=3).tolist())
        if rng.random() < 0.6:
            client.settle()


def deep_scan_with_a_border(path, height, width):
    """16 bits, in Display P3, and transparent along one edge."""
    colours = pyvips.Image.new_from_array(paint(1, height, width)[0], interpretation="srgb").icc_transform(
        "p3", depth=16
    )
    alpha = np.where(box_mask((height, width), (0, 0, 30, width)), 0, 65535).astype(np.uint16)
    colours.bandjoin(pyvips.Image.new_from_array(alpha)).write_to_file(path)
    return path


@pytest.mark.parametrize("kind", ["plain", "half scale", "deep with a border"])
def test_the_screen_the_export_and_restore_agree_after_random_strokes(tmp_path, kind):
    height, width = (150, 1100) if kind == "plain" else (150, 600)
    if kind == "deep with a border":
        scan = deep_scan_with_a_border(tmp_path / "wall.tif", height, width)
    else:
        scan = wall(tmp_path / "wall.png", height, width)
    original = scan.read_bytes()
    with editing(scan, scale=0.5 if kind == "half scale" else None) as client:
        client.stroke("damage", [(200, 20), (320, 20), (320, 140), (200, 140)], shape="lasso")
        client.stroke("hints", [(260, 80)], colour=[20, 90, 200])
        random_strokes(client, np.random.default_rng(0), 6, height, width)
        exported = client.post("export")
        screen = client.shown()
        reduced = client.shown(level=1)
    result = Path(exported["path"])
    assert np.array_equal(screen, read_image(result))
    assert np.abs(reduced.astype(int) - block_means(screen, 2))[20:].mean() < 0.5
    assert np.abs(screen[80, 260].astype(int) - (20, 90, 200)).max() < 40
    assert scan.read_bytes() == original

    again = tmp_path / "again" / result.name
    cli(*shlex.split(exported["command"])[1:-1], again)
    ours, theirs = (json.loads(path.with_suffix(".json").read_bytes()) | {"made": ""} for path in (result, again))
    assert ours == theirs  # which holds the hash of every file


class Scrambler:
    """A model whose whole result changes with any pixel that it is shown."""

    copies_texture = True

    def inpaint(self, images, masks, guides, smooth):
        rng = np.random.default_rng(zlib.crc32(b"".join(layer.tobytes() for layer in (*images, *masks, *guides))))
        return [np.where(masks[0][..., None], rng.integers(256, size=3, dtype=np.uint8), images[0])]


@pytest.mark.parametrize("reduction", [1, 2])
def test_nothing_outside_the_reach_of_a_region_changes_its_fill(reduction):
    rng = np.random.default_rng(reduction)
    shape = (330, 4000)
    image = np.tile(paint(0, 330, 400)[0], (1, 10, 1))

    def random_layers():
        corners = rng.integers(0, shape, (60, 2))
        mask = box_mask(shape, *((top, left, *rng.integers(5, 50, 2)) for top, left in corners))
        hints = np.zeros((*shape, 4), np.uint8)
        hints[5::40, 5::40] = rng.integers(1, 256, 4)
        return [mask, box_mask(shape, *((top, left, 2, 90) for top, left in corners)), hints]

    def fill(layers, region):
        filler = Filler(Scrambler(), 288, Workers(1), reduction, lambda planned, done: None)
        return filler.fill(Level(image, *layers), [region]).read(region)

    for side in (20, 60, 130):
        left = rng.integers(1700, 2000)
        region = np.s_[60:100, left : left + 40]
        layers = random_layers()
        layers[0][50 : 50 + side, left : left + side] = True
        reach = reach_of(image, layers[0], region, reduction, 288)
        others = random_layers()
        for other, layer in zip(others, layers, strict=True):
            other[reach] = layer[reach]
        assert not np.array_equal(others[0], layers[0])
        assert np.array_equal(fill(others, region), fill(layers, region))


@pytest.mark.parametrize("size", [1, 3, 20])
def test_a_stroke_is_as_wide_as_its_brush_and_is_painted_once(tmp_path, size):
    stroke = {"id": "a", "paint": "damage", "points": [(50, 100.5, size), (280, 100.5, size)]}
    with editing(wall(tmp_path / "wall.png")) as client:
        client.post("strokes", stroke)
        rows = np.flatnonzero(client.shown("damage")[:, 150])
        assert size <= len(rows) <= size + 1 and abs(rows.mean() - 100) <= 0.5
        client.post("undo")
        client.post("strokes", stroke)
        assert not client.shown("damage").any()


def test_damage_hides_extracted_lines_but_not_drawn_ones_even_after_a_restart(tmp_path):
    scan = wall(tmp_path / "wall.png", 200, 250)
    drawing = tmp_path / "wall.png.layers/lines.png"
    square = [(60, 40), (200, 40), (200, 160), (60, 160)]
    inside = np.s_[40:160, 60:200]
    with editing(scan) as client:
        client.stroke("lines", [(20, 100.5), (240, 100.5)], size=3)
        client.wait_until(lambda state: client.shown("extracted").any())
        client.stroke("lines", [(0, 0), (50, 0), (50, 90), (0, 90)], shape="lasso", erase=True)
    before = read_drawing(drawing)
    assert before[inside].sum() > 1000 and not before[:89, :49].any()

    with editing(scan) as client:
        client.stroke("damage", square, shape="lasso")
        client.post("save")
        assert np.array_equal(read_drawing(drawing)[inside], box_mask((120, 140), (59, 0, 3, 140)))
        client.stroke("damage", square, shape="lasso", erase=True)
        client.settle()
    assert np.array_equal(read_drawing(drawing), before)


def test_looking_at_a_scan_leaves_nothing_beside_it(tmp_path):
    with editing(wall(tmp_path / "wall.png")) as client:
        client.post("view", {"left": 0, "top": 0, "right": 300, "bottom": 200})
        client.wait_until(lambda state: client.shown("extracted").any())
    assert [path.name for path in tmp_path.iterdir()] == ["wall.png"]


def test_a_layer_that_a_paint_program_changes_is_loaded_or_kept(tmp_path):
    folder = tmp_path / "wall.png.layers"
    theirs = box_mask((200, 300), (10, 10, 30, 30))
    with editing(wall(tmp_path / "wall.png")) as client:
        save(tmp_path / "new.png", theirs).rename(folder / "damage.png")
        client.wait_until(lambda state: state["notices"])
        assert np.array_equal(client.shown("damage"), theirs)

        client.stroke("damage", [(200, 100)])
        save(tmp_path / "new.png", ~theirs).rename(folder / "damage.png")
        client.post("save")
        (copy,) = folder.glob("damage.changed-*.png")
        assert str(copy) in client.state()["notices"][-1]
    assert np.array_equal(read_mask(copy)[0], ~theirs)
    assert read_mask(folder / "damage.png")[0][[20, 100], [20, 200]].all()


def test_export_asks_before_it_replaces_a_retouched_result(tmp_path):
    with editing(wall(tmp_path / "wall.png", 100, 100)) as client:
        assert "No damage" in client.post("export", status=400)["detail"]
        client.stroke("damage", [(50, 50)])
        result = Path(client.post("export")["path"])
        first = result.read_bytes()
        result.write_bytes(b"retouched")
        client.post("export", status=412)
        assert result.read_bytes() == b"retouched"
        client.post("export", {"overwrite": True})
        assert client.send(f"/api/pictures/{client.picture}/exported/result")[1] == first


def test_masks_and_annotations_are_reviewed_before_they_count(tmp_path):
    holes = box_mask((200, 300), (20, 40, 60, 80))
    shapes = [{"label": "loss", "shape_type": "rectangle", "points": [[200, 100], [260, 150]]}]
    labelme = tmp_path / "wall.json"
    labelme.write_text(json.dumps({"shapes": shapes, "imagePath": "wall.png", "imageHeight": 200, "imageWidth": 300}))
    with editing(wall(tmp_path / "wall.png")) as client:
        client.load("damage", save(tmp_path / "half.png", holes[::2, ::2]))
        assert np.array_equal(client.shown("proposal"), holes) and not client.shown("damage").any()
        client.post("accept")
        assert np.array_equal(client.shown("damage"), holes)

        client.load("damage", labelme)
        client.post("accept", {"replace": True})
        assert client.shown("damage")[101:149, 201:259].all() and not client.shown("damage")[holes].any()
        refusal = client.load("damage", save(tmp_path / "<b>.png", holes[:100]), status=400)
        assert refusal["detail"].startswith("<b>.png: it is 300 x 100 px")


def test_what_was_learnt_on_one_picture_is_proposed_on_the_next(tmp_path):
    wall(tmp_path / "scans/a.png", losses=[(60, 60, 12), (200, 120, 12)])
    wall(tmp_path / "scans/b.png", losses=[(150, 150, 12)])
    with editing(tmp_path / "scans") as client:
        client.stroke("damage-dab", [(60, 60)], size=14)
        assert client.find() == {"missing": "sound-dab"}
        client.stroke("sound-dab", [(10, 20), (290, 20), (290, 185), (10, 100), (250, 70)], size=6)
        client.find()
        assert client.shown("proposal")[112:128, 192:208].all() and not client.shown("damage").any()
        client.open("b.png")
        client.find()
        proposed = client.shown("proposal")
        assert proposed[142:158, 142:158].all() and proposed.mean() < 0.1
        client.post("forget")
        assert client.find() == {"missing": "damage-dab"}


def test_a_large_scan_is_proposed_in_view_and_accepted_at_full_size(tmp_path, monkeypatch):
    monkeypatch.setattr("muraldata.editor.finding.WHOLE_PICTURE_PIXELS", 0)
    monkeypatch.setattr("muraldata.editor.finding.VIEW_PIXELS", 10_000)
    scan = wall(tmp_path / "wall.png", losses=[(60, 60, 12), (121, 131, 12), (250, 120, 12)])
    with editing(scan) as client:
        client.stroke("damage-dab", [(60, 60)], size=14)
        client.stroke("sound-dab", [(10, 20), (290, 20), (290, 185), (10, 100), (250, 70)], size=6)
        client.post("find", {"left": 11, "top": 33, "right": 170, "bottom": 190})
        assert client.shown("proposal")[119:143, 109:133].mean() > 0.7
        client.post("accept")
        damage = client.shown("damage")
        found = muraldata.find_damage(read_image(scan), client.shown("damage-dab"), client.shown("sound-dab"))
    assert np.array_equal(damage, found & box_mask(found.shape, (33, 11, 157, 159)))


def test_the_layers_of_a_folder_are_those_that_restore_takes_and_a_single_scan_finds(tmp_path):
    scans = paint_folder(tmp_path / "scans", range(2), side=96)
    (scans / "p00a.png").write_text("not a picture")
    with editing(scans / "p01.png") as client:
        client.stroke("damage", [(20, 20)])
    with editing(scans) as client:
        assert list(client.pictures()) == ["p00.png", "p00a.png", "p01.png"]
        client.stroke("damage", [(70, 70)])
        exported = read_image(client.post("export")["path"])
        client.open("p00a.png", status=400)
        assert "p00a.png: not a" in client.state()["failure"]
        client.open("p01.png")
        assert client.shown("damage")[20, 20]
    with editing(scans / "p00.png") as client:
        assert client.shown("damage")[70, 70]

    layers = tmp_path / "scans.layers"
    muraldata.restore(scans, layers / "damage", tmp_path / "out", layers / "lines", lines_mode="replace", jobs=1)
    assert np.array_equal(read_image(tmp_path / "out/p00.png"), exported)


def test_the_next_augment_uses_a_datasets_mended_drawing_and_marked_damage(dataset):
    mended, damaged = Manifest.load(dataset).names_in("train")[:2]
    drawing = dataset / "lines" / f"{mended}.png"
    before = read_drawing(drawing)
    shards = contents(dataset / "shards")
    with editing(dataset) as client:
        client.open(mended)
        client.stroke("lines", [(0, 80.5), (160, 80.5)], size=3)
        client.open(damaged)
        client.stroke("damage", [(80, 80)], size=40)
        client.post("save")
        muraldata.augment(dataset, target=TARGET, size=SIZE, jobs=1)
    assert np.array_equal(read_drawing(drawing), before | box_mask(before.shape, (79, 0, 3, 160)))
    assert not is_edited(dataset / "lines" / f"{damaged}.png")
    sources = Manifest.load(dataset).sources
    assert sources[mended].lines_sha256 == sha256_of(drawing)
    assert sources[damaged].damage_share == pytest.approx(np.pi * 20**2 / 160**2, rel=0.1)
    assert contents(dataset / "shards") != shards
    cli("verify", dataset)


def test_what_cannot_be_opened_is_refused_at_the_start(tmp_path):
    scan = wall(tmp_path / "wall.png")
    assert "no scan, folder or dataset" in cli("edit", tmp_path / "none.png", status=1)
    with editing(scan) as client:
        assert "Another muraldata command" in cli("edit", scan, "--port", 0, status=1)
        assert "--port" in cli("edit", scan, "--port", client.link.port, status=1)
    save(tmp_path / "wall.png.layers/damage.png", cv2.circle(np.zeros((50, 50), np.uint8), (9, 9), 5, 255, -1))
    assert "50 x 50 px" in cli("edit", scan, "--port", 0, status=1)


def test_drawing_and_saving_go_on_when_the_model_fails(tmp_path):
    plugin = tmp_path / "broken.py"
    plugin.write_text("raise RuntimeError('no such layer')")
    with editing(wall(tmp_path / "wall.png"), plugin=plugin) as client:
        client.stroke("damage", [(50, 50)])
        assert "no such layer" in client.wait_until(lambda state: state["document"]["trouble"])["document"]["trouble"]
        assert "no such layer" in client.post("export", status=400)["detail"]
        assert client.shown("waiting")[50, 50]
    assert read_mask(tmp_path / "wall.png.layers/damage.png")[0][50, 50]


def test_the_journal_is_replayed_and_a_torn_entry_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("muraldata.editor.saving.PAUSE_SECONDS", 60)
    wall(tmp_path / "live/scans/first.png")
    wall(tmp_path / "live/scans/wall.png")
    with editing(tmp_path / "live/scans") as client:
        client.open("wall.png")
        client.stroke("damage", [(50, 50)])
        client.stroke("hints", [(50, 50)], colour=[1, 2, 3])
        client.stroke("damage", [(280, 50)])
        client.post("undo")
        as_if_killed = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    assert not list(as_if_killed.glob("*.layers/*/wall.png.png"))
    (as_if_killed / "scans.layers/.journal/wall.png/000000009.npz").write_bytes(b"PK")
    with editing(as_if_killed / "scans") as client:
        assert "could not be read" in client.state()["notices"][0]
    for name in ("damage/wall.png.png", "hints/wall.png.png"):
        live, replayed = (folder / "scans.layers" / name for folder in (tmp_path / "live", as_if_killed))
        assert replayed.read_bytes() == live.read_bytes()


def test_scans_that_share_a_chosen_folder_keep_their_own_layers(tmp_path):
    for name, x in (("a.png", 50), ("b.png", 250)):
        with editing(wall(tmp_path / "archive" / name), layers=tmp_path / "work") as client:
            client.stroke("damage", [(x, 50)])
    assert read_mask(tmp_path / "work/damage/a.png.png")[0][50, [50, 250]].tolist() == [True, False]
    assert len(list((tmp_path / "archive").iterdir())) == 2


def test_the_screen_and_the_export_agree_for_a_model_that_reads_sketches(tmp_path):
    spec = model_spec("scanet")
    checkpoint = tmp_path / "scanet.safetensors"
    save_checkpoint(checkpoint, {"model": build_model(spec).state_dict()}, spec, LineSettings(), {})
    with editing(wall(tmp_path / "wall.png", 64, 64), checkpoint=checkpoint) as client:
        client.stroke("damage", [(30, 30)])
        client.stroke("lines", [(5, 30), (60, 30)], size=5)
        exported = client.post("export")
        assert np.array_equal(client.shown(), read_image(exported["path"]))
    assert f"--checkpoint {checkpoint}" in exported["command"]
