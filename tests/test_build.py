"""build-lines on folders as archives hold them."""

import shutil

import numpy as np
import pytest
from helpers import SIZE, TARGET, cli, contents, manifest_of, paint_folder, save

from muraldata import MuralError, ShardDataset, augment, build_lines, paint, read_image
from muraldata.lines.drawings import read_drawing


def test_an_untidy_archive_is_read_and_left_unchanged(tmp_path):
    raw = tmp_path / "raw"
    for seed, name in enumerate(["a.jpg", "a.png", "第220窟/北 壁.TIF", "b.v2.webp"]):
        save(raw / name, paint(seed, 80, 80)[0])
    for name in ("Thumbs.db", "._a.jpg", "notes.txt"):
        (raw / name).write_text("not a picture")
    before = contents(raw)
    for _ in range(2):  # the second run must not take the first one's output for photographs
        cli("build-lines", raw, raw / "out")
    assert set(manifest_of(raw / "out")["sources"]) == {"a.jpg", "a.png", "第220窟/北 壁", "b.v2"}
    assert np.array_equal(read_image(raw / "out/images/a.png.png"), read_image(raw / "a.png"))
    assert {name: value for name, value in contents(raw).items() if not name.startswith("out/")} == before


def test_an_unreadable_file_is_named_and_the_others_are_processed(tmp_path):
    raw = paint_folder(tmp_path / "raw", range(2), 64)
    (raw / "cut.png").write_bytes((raw / "p00.png").read_bytes()[:3000])
    (raw / "empty.jpg").touch()
    output = cli("build-lines", raw, tmp_path / "out", status=1)
    assert "cut.png: truncated" in output and "empty.jpg: the file is empty" in output
    assert set(manifest_of(tmp_path / "out")["sources"]) == {"p00", "p01"}


def test_missing_steps_are_named(tmp_path):
    (tmp_path / "raw").mkdir()
    assert "holds no pictures" in cli("build-lines", tmp_path / "raw", tmp_path / "out", status=1)
    assert "muraldata build-lines" in cli("augment", tmp_path / "out", "--target", 5, status=1)
    cli("build-lines", paint_folder(tmp_path / "raw", [1], 64), tmp_path / "out")
    assert "Too few sources" in cli("augment", tmp_path / "out", "--target", 5, status=1)
    assert "muraldata augment" in cli("train", "--shards", tmp_path / "out", status=1)


def test_a_rerun_redoes_only_what_changed(raw, dataset):
    before = contents(dataset)
    assert build_lines(raw, dataset).processed == 0
    assert augment(dataset, target=TARGET, size=SIZE).written == 0
    build_lines(raw, dataset, threshold=0.2)
    assert {name.split("/")[0] for name, value in contents(dataset).items() if before[name] != value} == {"lines"}
    with pytest.raises(MuralError, match="augment"):
        ShardDataset(dataset)


def test_an_edited_drawing_survives_and_reaches_the_samples(raw, dataset):
    name = ShardDataset(dataset)[0]["source"]
    blank = save(dataset / "lines" / f"{name}.png", np.full((160, 160), 255, np.uint8)).read_bytes()
    build_lines(raw, dataset, threshold=0.3)
    augment(dataset, target=TARGET, size=SIZE, jobs=1)
    assert (dataset / "lines" / f"{name}.png").read_bytes() == blank
    assert {item["source"] for item in ShardDataset(dataset) if item["lines"].any()}.isdisjoint([name])


def test_an_edited_drawing_outlives_its_photograph(raw, dataset, tmp_path):
    fewer = shutil.copytree(raw, tmp_path / "raw", ignore=shutil.ignore_patterns("p01.png", "p02.png"))
    save(dataset / "lines/p01.png", np.full((160, 160), 255, np.uint8))
    build_lines(fewer, dataset)
    assert (dataset / "lines/p01.png").exists() and not (dataset / "lines/p02.png").exists()


def test_drawings_are_imported_by_name_and_a_wrong_size_is_named(tmp_path):
    raw, lines = paint_folder(tmp_path / "raw", range(3), 64), paint(0, 64, 64)[1]
    save(tmp_path / "drawn/p00.jpg", 255 * lines.astype(np.uint8))
    save(tmp_path / "drawn/p01.png", ~lines[:50])
    failed = build_lines(raw, tmp_path / "out", lines=tmp_path / "drawn").failed
    assert np.array_equal(read_drawing(tmp_path / "out/lines/p00.png"), lines)
    assert "64 x 50 px" in failed["p01.png"] and "64 x 64 px" in failed["p01.png"]
    assert "no drawing named p02" in failed["p02.png"]


def test_a_preview_draws_nothing_else(raw, tmp_path):
    cli("build-lines", raw, tmp_path, "--preview")
    assert list(contents(tmp_path)) == ["preview.png"]


def test_other_peoples_files_are_never_replaced(raw, dataset, tmp_path):
    save(tmp_path / "mine/images/p00.png", paint(9, 32, 32)[0])
    with pytest.raises(MuralError, match="did not write"):
        build_lines(raw, tmp_path / "mine")
    with pytest.raises(MuralError, match="would change the photographs"):
        build_lines(dataset / "images", dataset)
    with pytest.raises(MuralError, match="other photographs"):
        build_lines(paint_folder(tmp_path / "other", [40], 64), dataset)
