"""The export and the report."""

import dataclasses
import json
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import yaml
from helpers import SIZE, TARGET, cli, contents, manifest_of, paint_folder, published_set, save
from PIL import Image
from skimage.color import rgb2gray

from muraldata import (
    MuralError,
    ShardDataset,
    augment,
    build_lines,
    build_masks,
    evaluate,
    export,
    read_image,
    write_report,
)
from muraldata.dataset.storage.pairs import pair_name


def test_the_lists_of_an_export_pair_up_as_the_papers_code_reads_them(built, tmp_path):
    cli("export", built, "--to", tmp_path)
    lists = {part: np.genfromtxt(tmp_path / f"test_{part}.flist", dtype=str) for part in ("images", "lines", "masks")}
    for index, item in enumerate(ShardDataset(built, "test")):
        assert np.array_equal(read_image(lists["images"][index]), item["image"].permute(1, 2, 0))
        assert np.array_equal(cv2.imread(lists["lines"][index], 0) == 0, item["lines"][0])
        assert np.array_equal(cv2.imread(lists["masks"][index], 0) == 255, item["mask"][0])
    assert len((tmp_path / "train_edges.flist").read_text().splitlines()) == TARGET


def test_mlcroissant_validates_and_reads_an_export(dataset, tmp_path):
    import mlcroissant

    tmp_path /= "export"
    counts = export(dataset, to=tmp_path, only="val", license="CC-BY-4.0", name="Cave <b>220</b>")
    described = mlcroissant.Dataset(tmp_path / "croissant.json")
    assert len(list(described.records("pairs"))) == len(list(described.records("masks"))) == counts["val"]
    _, header, text = (tmp_path / "README.md").read_text().split("---\n", maxsplit=2)
    assert r"Cave \<b\>220" in text and "<" not in header
    card = yaml.safe_load(header)
    assert (card["pretty_name"], card["license"]) == ("Cave <b>220</b>", "cc-by-4.0")


def test_an_export_follows_the_dataset_and_spares_other_files(dataset, tmp_path):
    export(dataset, to=tmp_path / "export")
    (tmp_path / "export/train/images/mine.png").write_text("mine")
    augment(dataset, target=3, size=SIZE, jobs=1)
    export(dataset, to=tmp_path / "export")
    assert len(contents(tmp_path / "export/train/images")) == 4
    with pytest.raises(MuralError, match="did not write"):
        export(dataset, to=dataset / "images")


def test_exporting_one_split_keeps_the_others(built, tmp_path):
    export(built, to=tmp_path, only="val")
    export(built, to=tmp_path, only="test")
    index = [json.loads(line) for line in (tmp_path / "index.jsonl").read_text().splitlines()]
    assert {row["split"] for row in index} == {"val", "test"}
    assert all((tmp_path / row["images"]).exists() for row in index)


def drawings_as_muralnet_reads_them(export_folder):
    paths = (export_folder / "test_lines.flist").read_text().splitlines()
    return np.stack([1 - rgb2gray(np.asarray(Image.open(path))) for path in paths])


def test_the_muralnet_authors_loader_sees_the_lines_also_in_a_renewed_grey_export(built, tmp_path):
    expected = np.stack([item["lines"][0] for item in ShardDataset(built, "test")])
    export(built, to=tmp_path, only="test")
    assert expected.any() and np.allclose(drawings_as_muralnet_reads_them(tmp_path), expected)

    for path in tmp_path.glob("test/lines/*.png"):  # as the first release left it
        Image.open(path).convert("L").save(path)
    (tmp_path / ".muraldata-export.json").write_text(json.dumps({"test": ShardDataset(built, "test").pairs.key}))
    export(built, to=tmp_path, only="test")
    assert np.allclose(drawings_as_muralnet_reads_them(tmp_path), expected)


@pytest.mark.parametrize("change", ["masks", "pictures"])
def test_pairs_with_other_content_get_other_names(dataset, tmp_path, change):
    pair = ShardDataset(dataset, "test").pairs.pair(0)
    other = {"masks": {"mask": pair.mask.T}, "pictures": {"image": pair.image[::-1]}}[change]
    assert pair_name(dataclasses.replace(pair, **other)) != pair_name(pair)


def test_an_export_after_new_masks_shares_no_name_with_the_one_before(dataset, tmp_path):
    export(dataset, to=tmp_path / "export", only="test")
    before = set(os.listdir(tmp_path / "export/test/images"))
    build_masks(dataset, seed=1, jobs=1)
    export(dataset, to=tmp_path / "export")
    after = set(os.listdir(tmp_path / "export/test/images"))
    assert len(after) == len(before) and after.isdisjoint(before)


@pytest.mark.parametrize("marker", ["", '{"test": "3f'])
def test_an_export_with_a_damaged_marker_is_written_anew(dataset, tmp_path, marker):
    export(dataset, to=tmp_path / "export", only="test")
    (tmp_path / "export/.muraldata-export.json").write_text(marker)
    build_masks(dataset, seed=1, jobs=1)
    assert "empty or damaged" in cli("export", dataset, "--to", tmp_path / "export", "--only", "test")
    export(dataset, to=tmp_path / "fresh", only="test")
    assert contents(tmp_path / "export/test") == contents(tmp_path / "fresh/test")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_shows_in_a_browser_with_names_as_text(raw, dataset, tmp_path):
    more = shutil.copytree(raw, tmp_path / "raw")
    save(more / "<i id=mark>壁.png", read_image(raw / "p00.png"))
    (more / "broken.jpg").write_text("?")
    build_lines(more, dataset)
    assert "augment" in write_report(dataset).read_text()
    augment(dataset, target=TARGET, size=SIZE, jobs=1)
    evaluate(dataset, features="none", limit=1)
    # The page allows no script, so the test's copy drops that rule to ask the browser what it shows.
    page = re.sub(r"<meta http-equiv[^>]*>", "", write_report(dataset).read_text())
    probe = """<script>onload = () => document.body.textContent = JSON.stringify([document.body.innerText,
        [...document.images].map(i => i.src.startsWith("data:") && i.naturalWidth > 0)])</script>"""
    (tmp_path / "probe.html").write_text(page + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    words = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(words, capture_output=True, text=True, timeout=90, check=True).stdout
    text, loaded = json.loads(re.search(r"<body>(.*)</body>", shown, re.S)[1])
    assert len(loaded) > 40 and all(loaded)
    assert all(words in text for words in ("&lt;i id=mark&gt;壁", "broken.jpg", "Duplicate groups (1)", "Telea"))


def test_the_report_replaces_only_a_report(dataset, tmp_path):
    page = tmp_path / "index.html"
    write_report(dataset, page)
    write_report(dataset, page)
    page.write_text("<!doctype html><title>My project</title>")
    assert "not a report" in cli("report", dataset, "-o", page, status=1)
    assert "My project" in page.read_text()


def test_the_manifest_and_the_report_show_no_folder_above_those_given(tmp_path):
    home = tmp_path / "secret"
    raw = paint_folder(home / "raw", range(4), 48)
    drawing = np.where(np.eye(48), 0, 255).astype(np.uint8)
    for name in ("p00", "p01", "p03"):
        save(home / f"drawings/{name}.png", drawing)
    (home / "drawings/p01.png").write_bytes(b"cut")
    save(home / "masks/p03.png", np.eye(9, 48, dtype=bool))
    built = build_lines(raw, home / "built", lines=home / "drawings", damage=home / "masks", jobs=1)
    assert set(built.failed) == {"p01.png", "p02.png", "p03.png"}
    assert all(str(home) in cause for cause in built.failed.values())
    assert manifest_of(built.dataset)["skipped"]["p02.png"] == "no drawing named p02.* in drawings"

    published = published_set(home / "set")
    (published / "train/edges/m0.png").write_bytes(b"cut")
    (published / "test/masks/m5.png").write_bytes(b"cut")
    assert "2 files failed" in cli("import", published, home / "imported", "--jobs", 1, status=1)
    for dataset in (home / "built", home / "imported"):
        assert "secret" not in (dataset / "manifest.json").read_text() + write_report(dataset).read_text()
