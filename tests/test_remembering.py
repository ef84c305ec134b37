"""A dataset remembers how it was built."""

import inspect
import json
import shutil
from dataclasses import fields

import cv2
import numpy as np
import pytest
from helpers import ROOT, SIZE, box_mask, cli, contents, manifest_of, paint_folder, save, splits_of

import muraldata
from muraldata import ShardDataset, augment, build_lines, build_masks, export, paint
from muraldata.dataset import settings
from muraldata.dataset.storage.manifest import Manifest
from muraldata.lines.drawings import read_drawing
from muraldata.lines.settings import LineSettings


def paint_with_drawings(seeds, folder):
    for seed in seeds:
        image, lines = paint(seed, 64, 64)
        save(folder / f"raw/p{seed:02d}.png", image)
        save(folder / f"drawn/p{seed:02d}.png", ~lines)


def has_the_painters_drawing(out, seed):
    return np.array_equal(read_drawing(out / f"lines/p{seed:02d}.png"), paint(seed, 64, 64)[1])


@pytest.mark.parametrize("how", ["group-by", "split"])
def test_a_test_caves_new_photographs_go_to_test(tmp_path, how):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for cave in range(3):
        paint_folder(raw / f"cave{cave}", [cave], 64)
    (tmp_path / "split.csv").write_text("cave0,test\ncave1,val")
    cli("build-lines", raw, out, f"--{how}", "folder" if how == "group-by" else tmp_path / "split.csv", "--jobs", 1)
    cave = next(name[:5] for name, split in splits_of(out).items() if split == "test")
    paint_folder(raw / cave, [5, 6], 64)
    output = cli("build-lines", raw, out)
    assert f"Kept from the last build-lines: --{how} " in output and "--jobs" not in output
    assert [split for name, split in splits_of(out).items() if name.startswith(cave)] == ["test"] * 3


def test_a_remembered_split_file_moves_paintings_only_when_it_changes(tmp_path):
    raw, out = paint_folder(tmp_path / "raw", range(4), 64), tmp_path / "out"
    (tmp_path / "split.csv").write_text("p00,test\np01,val")
    build_lines(raw, out, split=tmp_path / "split.csv", jobs=1)
    (raw / "p00.png").rename(raw / "first.png")
    (raw / "p02.png").rename(raw / "p00.png")
    (raw / "p01.png").rename(raw / "second.png")
    assert "no picture or folder 'p01'" in cli("build-lines", raw, out, "--jobs", 1)
    assert splits_of(out) == {"first": "test", "second": "val", "p00": "train", "p03": "train"}
    (tmp_path / "split.csv").write_text("p03,test\nsecond,val")
    assert "p03 (train to test)" in cli("build-lines", raw, out)
    assert splits_of(out) == {"first": "train", "second": "val", "p00": "train", "p03": "test"}


@pytest.mark.parametrize("moved", ["project", "project/out"])
def test_imported_drawings_hold_from_another_folder_and_after_a_move(tmp_path, monkeypatch, moved):
    paint_with_drawings(range(2), tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    build_lines("raw", "out", lines="drawn", jobs=1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    new = (tmp_path / moved).rename(tmp_path / "elsewhere/new")
    project, out = (new, new / "out") if moved == "project" else (tmp_path / "project", new)
    paint_with_drawings([2], project)
    assert build_lines(project / "raw", out, jobs=1).processed == 1
    assert all(has_the_painters_drawing(out, seed) for seed in range(3))
    manifest = (out / "manifest.json").read_text()
    assert "project" not in manifest and tmp_path.name not in manifest


def test_a_lost_folder_of_drawings_is_asked_for_and_can_be_taken_back(tmp_path):
    paint_with_drawings(range(2), tmp_path)
    raw, out = tmp_path / "raw", tmp_path / "out"
    build_lines(raw, out, lines=tmp_path / "drawn", jobs=1)
    shutil.rmtree(tmp_path / "drawn")
    assert "--lines none" in cli("build-lines", raw, out, status=1)
    assert has_the_painters_drawing(out, 0)
    cli("build-lines", raw, out, "--lines", "none", "--jobs", 1)
    assert not has_the_painters_drawing(out, 0)
    assert "Kept" not in cli("build-lines", raw, out)


def test_a_weights_file_is_found_from_another_folder_and_not_shown(tmp_path, monkeypatch):
    raw = paint_folder(tmp_path / "raw", [0], 32)
    (tmp_path / "private").mkdir()
    shutil.copy(LineSettings().weights_file(), tmp_path / "private/mine.safetensors")
    monkeypatch.chdir(tmp_path)
    build_lines(raw, "out", weights="private/mine.safetensors", threshold=0.3)
    monkeypatch.chdir(raw)
    assert build_lines(raw, tmp_path / "out").processed == 0
    assert Manifest.load(tmp_path / "out").line_settings.weights_file() == tmp_path / "private/mine.safetensors"
    assert "private" not in (tmp_path / "out/manifest.json").read_text()


def test_a_preview_changes_nothing_that_is_remembered(raw, dataset):
    build_lines(raw, dataset, threshold=0.2, preview=True)
    assert build_lines(raw, dataset).processed == 0


def test_the_distinct_paintings_are_counted(raw, dataset, tmp_path):
    more = shutil.copytree(raw, tmp_path / "raw")
    shutil.copy(more / "p00.png", more / "copy.png")
    assert "9 pictures of 8 distinct paintings" in cli("build-lines", more, dataset)


def test_augment_keeps_its_options_until_they_are_given_again(built, dataset, tmp_path):
    from muraldata.dataset.samples.transforms import albumentations as A

    A.save(A.Compose([A.VerticalFlip(p=1)]), tmp_path / "flip.json")
    augment(dataset, flip=False, transforms=tmp_path / "flip.json", jobs=1)
    output = cli("augment", dataset)
    assert "--no-flip" in output and f"--size {SIZE}" in output and "; 0 shards written" in output
    cli("augment", dataset, "--flip", "--transforms", "none", "--jobs", 1)
    assert contents(dataset) == contents(built)


def test_masks_keeps_its_folder_until_it_is_taken_back(built, dataset, tmp_path):
    for k in range(20):
        save(tmp_path / f"traced/{k}.png", ~box_mask((128, 128), (4 * k, 0, 32, 128)))
    build_masks(dataset, from_dir=tmp_path / "traced", invert=True, jobs=1)
    assert build_masks(dataset, seed=1, jobs=1).counts["20-30"] == 20
    augment(dataset, size=32, jobs=1)
    assert {item["mask"].float().mean().item() for item in ShardDataset(dataset, buckets=["20-30"])} == {0.25}
    augment(dataset, size=SIZE, jobs=1)
    cli("masks", dataset, "--from", "none", "--no-invert", "--seed", 0, "--jobs", 1)
    assert contents(dataset) == contents(built)


def test_export_keeps_the_licence_for_the_dataset_and_the_split_for_the_folder(dataset, tmp_path):
    export(dataset, to=tmp_path / "a", only="test", license="CC-BY-4.0")
    assert list(export(dataset, to=tmp_path / "a")) == ["test"]
    assert list(export(dataset, to=tmp_path / "b")) == ["train", "val", "test"]
    assert all("CC-BY-4.0" in (tmp_path / folder / "README.md").read_text() for folder in "ab")


def test_a_pipeline_run_again_changes_no_file(raw, dataset, tmp_path):
    (tmp_path / "split.csv").write_text("p00,test")
    save(tmp_path / "traced/a.png", box_mask((SIZE, SIZE), (0, 0, 16, SIZE)))
    (tmp_path / "p.toml").write_text(
        f"[build-lines]\nsplit = '{tmp_path}/split.csv'\n[augment]\ntarget = 9\nsize = {SIZE}\njobs = 1\n"
        f"[masks]\nfrom = '{tmp_path}/traced'\nonly_test = true\nper_bucket = 3\njobs = 1"
    )
    muraldata.run(tmp_path / "p.toml", raw, dataset)
    before = manifest_of(dataset), {path: path.stat().st_mtime_ns for path in dataset.glob("[ils]*/*")}
    muraldata.run(tmp_path / "p.toml", raw, dataset)
    assert before == (manifest_of(dataset), {path: path.stat().st_mtime_ns for path in dataset.glob("[ils]*/*")})


def test_a_dataset_of_format_1_gives_its_options_and_is_not_rebuilt(tmp_path, monkeypatch):
    out = shutil.copytree(ROOT / "tests/stored/dataset-1", tmp_path / "out")
    before = contents(out)
    opencv = manifest_of(out)["versions"]["augment"]["opencv-python-headless"]
    monkeypatch.setattr(cv2, "__version__", opencv.rpartition(".")[0])  # another OpenCV does rebuild
    assert "--per-bucket 3" in cli("masks", out)
    assert "--codec jpeg" in cli("augment", out)
    assert contents(out) == before and manifest_of(out)["format_version"] == 2
    assert muraldata.verify(out) == {}


def test_imported_drawings_of_format_1_are_never_redrawn_unasked(tmp_path):
    out = shutil.copytree(ROOT / "tests/stored/dataset-1", tmp_path / "out")
    manifest = manifest_of(out)
    manifest["settings"]["imported_lines"] = True
    (out / "manifest.json").write_text(json.dumps(manifest))
    before = contents(out)
    assert "--lines" in cli("build-lines", shutil.copytree(out / "images", tmp_path / "raw"), out, status=1)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (build_lines, settings.BuildSettings),
        (augment, settings.AugmentSettings),
        (build_masks, settings.MaskSettings),
        (export, settings.ExportSettings),
        (muraldata.verify, settings.VerifySettings),
    ],
)
def test_every_option_is_a_documented_parameter(function, options):
    for field in fields(options):
        assert field.name in inspect.signature(function).parameters and f"{field.name}: " in function.__doc__
