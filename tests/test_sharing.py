"""The export and the report."""

import json
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from helpers import SIZE, TARGET, cli, contents, save

from muraldata import MuralError, ShardDataset, augment, build_lines, evaluate, export, read_image, write_report


def test_the_lists_of_an_export_pair_up_as_the_papers_code_reads_them(built, tmp_path):
    cli("export", built, "--to", tmp_path)
    lists = {part: np.genfromtxt(tmp_path / f"test_{part}.flist", dtype=str) for part in ("images", "lines", "masks")}
    for index, item in enumerate(ShardDataset(built, "test")):
        assert np.array_equal(read_image(lists["images"][index]), item["image"].permute(1, 2, 0))
        assert np.array_equal(cv2.imread(lists["lines"][index], 0) == 0, item["lines"][0])
        assert np.array_equal(cv2.imread(lists["masks"][index], 0) == 255, item["mask"][0])
    assert len((tmp_path / "train_edges.flist").read_text().splitlines()) == TARGET


def test_mlcroissant_validates_and_reads_an_export(built, tmp_path):
    import mlcroissant

    counts = export(built, to=tmp_path, only="val", license="CC-BY-4.0", name="Cave <b>220</b>")
    described = mlcroissant.Dataset(tmp_path / "croissant.json")
    assert len(list(described.records("pairs"))) == len(list(described.records("masks"))) == counts["val"]
    assert r"Cave \<b\>220" in (tmp_path / "README.md").read_text()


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
