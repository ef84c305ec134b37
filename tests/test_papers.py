"""docs/papers.md and the papers' pipelines, followed to their tables with the smallest budgets."""

import csv
import re
import shlex
import shutil

import cv2
from helpers import ROOT, cli, published_set, save

from muraldata import read_image
from muraldata.workflows.pipeline import read_pipeline

SMALL = {
    "import": "--jobs 1",
    "augment": "--size 32 --jobs 1",
    "train": "--steps 2 --perceptual none --device cpu --jobs 1",
    "evaluate": "--features none --jobs 1",
    "export": "--jobs 1",
}


def commands_in(page):
    text = page.read_text().replace("\\\n", " ").replace("--target 75072", "--target 8")
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("muraldata ")]


def run_the_other_methods(folder):
    """One that is perfect and names its files as LaMa does, and one that only blurs."""
    for path in folder.glob("pairs/test/images/*.png"):
        save(folder / f"lama/{path.stem}_mask001.png", read_image(path))
        save(folder / "edgeconnect" / path.name, cv2.blur(read_image(path), (9, 9)))


def test_the_manual_leads_from_a_published_set_to_the_table_and_the_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    published_set(tmp_path / "DhMurals")
    for words in commands_in(ROOT / "docs/papers.md"):
        cli(*words, *SMALL[words[0]].split())
        if words[0] == "import":
            cli("masks", "--per-bucket", 3, "--jobs", 1)  # to spare the time of the whole bank
        if words[0] == "export":
            run_the_other_methods(tmp_path)

    with (tmp_path / "pictures.csv").open(encoding="utf-8-sig") as file:
        psnr = {(row["method"], row["pair"]): float(row["psnr"]) for row in csv.DictReader(file)}
    assert set(psnr) == {(method, pair) for method in ("Telea", "Ours", "LaMa", "EdgeConnect") for pair in ("m5", "m6")}
    assert psnr["LaMa", "m5"] == 100 > psnr["EdgeConnect", "m5"] > psnr["Telea", "m5"]
    lama_row = next(line for line in (tmp_path / "table.tex").read_text().splitlines() if "LaMa &" in line)
    assert lama_row.count(r"\textbf{100.00}") == 3  # in two buckets, and over all
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_muralnets_pipeline_trains_its_ablations_and_ends_with_its_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "pipelines/muralnet.toml").read_text()
    text = re.sub(r"(?m)^(weights|perceptual) = .*\n", "", text)  # these need downloads
    text = re.sub(r"epochs = \d+", "steps = 2\nbatch_size = 1\nperceptual = 'none'\nval_pairs = 1\njobs = 1", text)
    text = text.replace("[build-lines]", "[import]").replace("target = 75072", "target = 4\nsize = 32\njobs = 1")
    text = text.replace("\n[evaluate]", "\n[evaluate]\nfeatures = 'none'\nlimit = 1\njobs = 1")
    (tmp_path / "small.toml").write_text(text)
    cli("run", "small.toml", "--raw", published_set(tmp_path / "set"))
    shutil.rmtree(tmp_path / "out/runs")  # they take a gigabyte

    table = (tmp_path / "muralnet-table.md").read_text()
    for ablation in ("one stage", "no histogram loss", "no ccn", "no attention", "no skips"):
        assert f"| PSNR | muralnet, {ablation} (intact lines) |" in table
    assert (tmp_path / "muralnet-table.tex").exists() and (tmp_path / "muralnet-figure.pdf").exists()


def test_scanets_pipeline_changes_one_thing_in_each_ablation():
    """Its six runs take too long for a test."""
    steps = read_pipeline(ROOT / "pipelines/scanet.toml").steps
    full, *ablations = (options for step, options in steps if step.name == "train")
    assert [dict(options.items() ^ full.items()) for options in ablations] == [
        {"edge_weight": 0},
        {"sca": False},
        *({"scap_rounds": rounds} for rounds in (0, 1, 3)),
    ]
