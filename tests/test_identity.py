"""A picture is its pixels: under any name it keeps its split and its edited drawing."""

import itertools
import json
import os
import shutil

import cv2
import numpy as np
import pytest
from helpers import ROOT, cli, manifest_of, paint_folder, save, splits_of

from muraldata import build_lines, paint, read_image, verify
from muraldata.dataset.sources import layers
from muraldata.dataset.storage.manifest import Manifest
from muraldata.lines.drawings import is_edited

SIDE = 64
SPLITS = {"p00": "test", "p01": "val", "p02": "train", "p03": "train"}


def edit_drawing(out, name, row, side=SIDE):
    """Save a painter's drawing of one stroke, and return its bytes."""
    paper = np.full((side, side), 255, np.uint8)
    paper[row] = 0
    return save(out / "lines" / f"{name}.png", paper).read_bytes()


def drawing(out, name):
    return (out / "lines" / f"{name}.png").read_bytes()


def swap(a, b):
    held = a.read_bytes()
    a.write_bytes(b.read_bytes())
    b.write_bytes(held)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Photographs, and their dataset with the splits of SPLITS."""
    folder = tmp_path_factory.mktemp("identity")
    raw = paint_folder(folder / "raw", range(4), SIDE)
    (folder / "split.csv").write_text("p00,test\np01,val")
    build_lines(raw, folder / "out", split=folder / "split.csv", jobs=1)
    build_lines(raw, folder / "out", split="none", jobs=1)
    return folder


@pytest.fixture
def folders(original, tmp_path):
    return shutil.copytree(original / "raw", tmp_path / "raw"), shutil.copytree(original / "out", tmp_path / "out")


@pytest.mark.parametrize("seed", range(4))
def test_any_renumbering_moves_no_painting_and_no_edited_drawing(folders, seed):
    raw, out = folders
    edits = {name: edit_drawing(out, name, row) for row, name in enumerate(["p00", "p02"])}
    photographs = {name: (raw / f"{name}.png").read_bytes() for name in SPLITS}
    shutil.rmtree(raw)
    raw.mkdir()
    new_names = dict(zip(SPLITS, np.random.default_rng(seed).permutation([*SPLITS, "p04"]).tolist(), strict=False))
    for name, new_name in new_names.items():
        (raw / f"{new_name}.png").write_bytes(photographs[name])
    build_lines(raw, out, jobs=1)
    assert splits_of(out) == {new_names[name]: split for name, split in SPLITS.items()}
    kept = {path.stem: path.read_bytes() for path in out.glob("lines/*.png") if is_edited(path)}
    assert kept == {new_names[name]: content for name, content in edits.items()}
    assert verify(out) == {} and not list(out.glob("set-aside/*"))


@pytest.mark.parametrize(
    ("file", "options"), [("cave/{}.tif", {}), ("{}.png", {"compress_level": 0}), ("new-{}.jpg", {})]
)
def test_photographs_saved_again_or_recompressed_keep_their_splits_drawings_and_identities(folders, file, options):
    raw, out = folders
    edited = edit_drawing(out, "p00", 5)
    before = Manifest.load(out).sources["p00"].identities
    for name in SPLITS:
        pixels = read_image(raw / f"{name}.png")
        (raw / f"{name}.png").unlink()
        save(raw / file.format(name), pixels, **options)
    build_lines(raw, out, jobs=1)
    assert splits_of(out) == {file.format(name)[:-4]: split for name, split in SPLITS.items()}
    assert drawing(out, file.format("p00")[:-4]) == edited
    assert before < Manifest.load(out).sources[file.format("p00")[:-4]].identities


def test_another_photograph_inherits_nothing_and_the_first_finds_all_again(folders, tmp_path):
    raw, out = folders
    edited = edit_drawing(out, "p02", 5)
    shutil.move(raw / "p02.png", tmp_path / "away.png")
    (raw / "p00.png").unlink()
    save(raw / "p02.png", paint(9, SIDE, SIDE)[0])
    assert "set-aside" in cli("build-lines", raw, out, "--jobs", 1)
    assert splits_of(out)["p02"] == "test" and not is_edited(out / "lines/p02.png")

    (raw / "p01.png").unlink()  # so validation has room, which a training picture must not fill
    shutil.move(tmp_path / "away.png", raw / "back.png")
    build_lines(raw, out, jobs=1)
    assert splits_of(out)["back"] == "train" and drawing(out, "back") == edited


@pytest.mark.parametrize("other", [paint(9, SIDE, SIDE)[0], np.roll(paint(0, SIDE, SIDE)[0], 3, axis=1)])
def test_an_edited_drawing_goes_to_no_picture_that_it_would_not_fit(folders, other):
    raw, out = folders
    edited = edit_drawing(out, "p00", 5)
    save(raw / "p00.png", other)
    build_lines(raw, out, jobs=1)
    assert not is_edited(out / "lines/p00.png")
    assert [path.read_bytes() for path in out.glob("set-aside/*")] == [edited]


def test_a_file_that_is_now_decoded_differently_is_drawn_again_in_its_split(folders, monkeypatch):
    raw, out = folders
    before = drawing(out, "p00")
    (out / "images/p00.png").unlink()
    monkeypatch.setattr(layers, "read_image", lambda path, limit: paint(9, SIDE, SIDE)[0])
    assert build_lines(raw, out, jobs=1).processed == 1
    assert drawing(out, "p00") != before and splits_of(out) == SPLITS and verify(out) == {}


def test_an_edited_drawing_goes_to_the_copy_that_outlives_its_photograph(folders):
    raw, out = folders
    edited = edit_drawing(out, "p00", 5)
    shutil.copy(raw / "p00.png", raw / "copy.png")
    build_lines(raw, out, jobs=1)
    (raw / "p00.png").unlink()
    build_lines(raw, out, jobs=1)
    assert drawing(out, "copy") == edited and splits_of(out)["copy"] == "test"


def test_a_resized_copy_of_a_departed_training_picture_stays_out_of_the_test_set(raw, dataset, tmp_path):
    changed = shutil.copytree(raw, tmp_path / "raw")
    name_in = {split: name for name, split in splits_of(dataset).items()}
    save(changed / "larger.png", cv2.resize(read_image(raw / f"{name_in['train']}.png"), (200, 200)))
    for split in ("train", "test"):
        (changed / f"{name_in[split]}.png").unlink()
    build_lines(changed, dataset, jobs=1)
    assert splits_of(dataset)["larger"] == "train"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("swap_back", [False, True])
def test_a_kill_at_any_step_of_a_name_swap_loses_nothing(original, tmp_path, monkeypatch, swap_back):
    """Every change on disk is a rename, so the run is cut at each in turn, and no later one happens."""
    for allowed in itertools.count():
        folder = shutil.copytree(original, tmp_path / str(allowed))
        raw, out = folder / "raw", folder / "out"
        edits = {name: edit_drawing(out, name, row) for row, name in enumerate(["p00", "p02"])}
        swap(raw / "p00.png", raw / "p02.png")
        renames = itertools.count()

        def replace_until_killed(source, target, renames=renames, allowed=allowed):
            if next(renames) >= allowed:
                raise Killed
            os.rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_until_killed)
            try:
                build_lines(raw, out, jobs=1)
                break
            except Killed:
                pass
        if swap_back:
            swap(raw / "p00.png", raw / "p02.png")
        build_lines(raw, out, jobs=1)
        test, train = ("p00", "p02") if swap_back else ("p02", "p00")
        assert splits_of(out) == SPLITS | {test: "test", train: "train"}, allowed
        assert (drawing(out, test), drawing(out, train)) == (edits["p00"], edits["p02"]), allowed
        assert verify(out, jobs=1) == {}, allowed
    assert allowed > 15


def test_identities_and_a_first_split_do_not_depend_on_file_or_encoder(original, tmp_path, monkeypatch):
    for name in SPLITS:
        save(tmp_path / f"raw/{name}.tif", read_image(original / f"raw/{name}.png"))
    build_lines(original / "raw", tmp_path / "first", jobs=1)
    encode = layers.encode
    monkeypatch.setattr(layers, "encode", lambda image: encode(image, ".png", [cv2.IMWRITE_PNG_COMPRESSION, 9]))
    build_lines(tmp_path / "raw", tmp_path / "second", jobs=1)
    first, second = (Manifest.load(tmp_path / out).sources for out in ("first", "second"))
    assert first["p00"].image_sha256 != second["p00"].image_sha256
    assert [name for name in SPLITS if first["p00"].identities & second[name].identities] == ["p00"]
    assert first["p00"].sha256[:12] in first["p00"].identities
    assert splits_of(tmp_path / "first") == splits_of(tmp_path / "second")


@pytest.fixture
def format_1(tmp_path):
    """The stored dataset, and photographs with its pixels."""
    out = shutil.copytree(ROOT / "tests/stored/dataset-1", tmp_path / "out")
    return shutil.copytree(out / "images", tmp_path / "raw"), out


def test_a_dataset_of_format_1_knows_its_pictures_by_their_pixels(format_1):
    raw, out = format_1
    before = splits_of(out)
    identities = Manifest.load(out).sources["p00"].identities
    edited = edit_drawing(out, "p00", 5, side=40)
    swap(raw / "p00.png", raw / "p02.png")
    build_lines(raw, out, jobs=1)
    assert splits_of(out) == before | {"p00": before["p02"], "p02": before["p00"]}
    assert drawing(out, "p02") == edited
    assert len(identities) == 2 and identities <= Manifest.load(out).sources["p02"].identities


def test_a_drawing_that_format_1_kept_of_a_removed_photograph_goes_to_no_other(format_1):
    raw, out = format_1
    edited = edit_drawing(out, "gone", 5, side=40)
    save(raw / "gone.png", paint(9, 40, 40)[0])
    build_lines(raw, out, jobs=1)
    assert not is_edited(out / "lines/gone.png")
    assert [path.read_bytes() for path in out.glob("set-aside/*")] == [edited]


def test_a_manifest_cannot_make_us_move_a_file_outside_the_dataset(folders):
    raw, out = folders
    (out / "manifest.json").write_text(json.dumps(manifest_of(out) | {"left_drawings": {"../../raw/p00": "0"}}))
    assert "outside the dataset" in cli("build-lines", raw, out, status=1)
