"""`evaluate` as a user calls it. test_metrics.py has the scores themselves."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import cli, manifest_of, save
from PIL import Image

from muraldata import MuralError, Restorer, build_masks, evaluate, export, read_image, train
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.evaluation import methods
from muraldata.evaluation.metrics import psnr
from muraldata.models.checkpoints import Checkpoint, save_checkpoint

QUICK = {"features": "none", "limit": 1, "buckets": "10-20,40-50", "jobs": 1}
QUICK_WORDS = [word for name, value in QUICK.items() for word in (f"--{name}", value)]


def mean(row, metric):
    return row["overall"][metric]["mean"]


def names(scores):
    return [row["method"] for row in scores["rows"]]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def outside_results(exported, folder, error, suffix=""):
    """A tool that is off by `error` levels (a power of two) in the holes, and black elsewhere."""
    for path in (exported / "test/images").iterdir():
        hole = read_image(exported / "test/masks" / path.name) > 0
        save(folder / f"{path.stem}{suffix}.png", np.where(hole, read_image(path) ^ error, 0))
    return folder


@pytest.fixture(scope="module")
def exported(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    export(built, to=folder, only="test", jobs=1)
    return folder


def test_the_bundled_model_beats_telea_and_gains_from_lines_even_offline(dataset, tmp_path, offline):
    output = cli("evaluate", "--shards", dataset, "--json", tmp_path / "scores.json", "--jobs", 1)
    scores = json.loads((tmp_path / "scores.json").read_text())
    by_lines = {row["condition"]: mean(row, "psnr") for row in scores["rows"]}
    assert by_lines["intact"] > max(by_lines["damaged"], by_lines["none"])
    assert by_lines["none"] > by_lines[None]
    assert "Not computed: LPIPS, FID, KID" in output and f"n = {scores['pairs']}" in output
    assert scores["rows"][1]["gflop"] > 0 and len(scores["rows"][1]["buckets"]) == 6


def test_a_model_is_scored_on_what_the_restorer_gives(dataset):
    rows = evaluate(dataset, baselines="none", features="none", limit=1, buckets="30-40")["rows"]
    pair = Pairs(Manifest.load(dataset), "test", ["30-40"]).pair(0)
    damaged = np.where(pair.mask[..., None], np.uint8(255), pair.image)
    restorer = Restorer(jobs=1)
    expected = {
        "intact": restorer(damaged, pair.mask, pair.lines),
        "damaged": restorer(damaged, pair.mask),
        "none": restorer(damaged, pair.mask, lines_mode="none"),
    }
    assert {row["condition"]: mean(row, "psnr") for row in rows} == pytest.approx(
        {condition: psnr(result, pair.image) for condition, result in expected.items()}
    )


def test_no_method_sees_what_the_holes_hid(dataset, monkeypatch):
    monkeypatch.setattr(Restorer, "__call__", lambda self, image, *layers, **options: image)
    assert all(mean(row, "psnr_hole") < 15 for row in evaluate(dataset, baselines="none", **QUICK)["rows"])


def test_patchmatch_is_a_repeatable_baseline_with_more_detail_than_telea(dataset):
    pytest.importorskip("patchmatch")
    options = {"baselines": "telea,patchmatch", "conditions": "none", "features": "none", "buckets": "30-40"}
    telea, patchmatch, _ = evaluate(dataset, jobs=1, **options)["rows"]
    assert patchmatch["method"] == "PatchMatch" and mean(patchmatch, "detail") > mean(telea, "detail")
    shutil.rmtree(dataset / "evaluation")
    assert evaluate(dataset, jobs=2, **options)["rows"][1]["overall"] == patchmatch["overall"]


def test_a_patchmatch_that_would_download_on_import_is_refused(dataset, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "1.0.2")
    with pytest.raises(MuralError, match=r"pypatchmatch 2 or later.*\[patchmatch\]"):
        evaluate(dataset, baselines="patchmatch", **QUICK)


def test_scores_do_not_depend_on_batch_size(dataset, vgg16_file):
    options = {"perceptual_weights": vgg16_file, "conditions": "intact", "limit": 2, "buckets": "10-20,40-50"}
    one = evaluate(dataset, batch_size=1, **options)["rows"][1]["overall"]
    shutil.rmtree(dataset / "evaluation")
    many = evaluate(dataset, batch_size=3, **options)["rows"][1]["overall"]
    assert one["n"] == 4
    for name in ("psnr", "ssim", "lpips", "lpips_hole", "colour_bias"):
        assert one[name]["mean"] == pytest.approx(many[name]["mean"], rel=1e-3)
    assert one["fid"] == pytest.approx(many["fid"], rel=1e-2)


@pytest.mark.parametrize("suffix", ["", "_mask", "_mask001", "_crop000_mask000"])
def test_another_tools_results_are_scored_inside_the_holes_only(dataset, exported, tmp_path, suffix):
    _, row = evaluate(dataset, results=outside_results(exported, tmp_path / "theirs", 4, suffix), **QUICK)["rows"]
    assert row["method"] == "theirs" and mean(row, "mse_hole") == 16 and mean(row, "mse") < 8


def test_results_repeat_and_take_names(dataset, exported, tmp_path):
    first = outside_results(exported, tmp_path / "a", 2)
    second = outside_results(exported, tmp_path / "lr=0.1", 4)
    words = ["--results", f"LaMa={first}", "--results", second, "--json", tmp_path / "s.json"]
    cli("evaluate", "--shards", dataset, *words, *QUICK_WORDS)
    rows = json.loads((tmp_path / "s.json").read_text())["rows"]
    assert {row["method"]: mean(row, "mse_hole") for row in rows[1:]} == {"LaMa": 4, "lr=0.1": 16}


def test_results_made_before_the_masks_changed_are_refused(dataset, exported, tmp_path):
    theirs = outside_results(exported, tmp_path / "theirs", 4)
    build_masks(dataset, per_bucket=10, seed=1, jobs=1)
    output = cli("evaluate", "--shards", dataset, "--results", theirs, *QUICK_WORDS, status=1)
    assert "no result for 2 of the 2 pairs" in output and "made for other pairs" in output


def test_a_missing_or_ambiguous_result_is_named(dataset, exported, tmp_path):
    theirs = outside_results(exported, tmp_path / "theirs", 4)
    path = min(theirs.iterdir())
    mask = shutil.copy(path, path.with_stem(path.stem + "_mask"))
    words = ["evaluate", "--shards", dataset, "--results", theirs, "--features", "none"]
    assert f"both {path.name} and {mask.name}" in cli(*words, status=1)
    path.unlink()
    mask.unlink()
    assert path.name in cli(*words, status=1)


def test_a_trained_on_photograph_is_found_after_renaming_and_resaving(raw, dataset, tmp_path):
    run = train(dataset, model="lite", steps=1, perceptual="none", val_pairs=1)
    splits = {source["split"]: source["file"] for source in manifest_of(dataset)["sources"].values()}
    (tmp_path / "raw").mkdir()
    for new_name, old_split in (("a.tif", "train"), ("b.tif", "val"), ("c.tif", "test")):
        Image.open(raw / splits[old_split]).save(tmp_path / "raw" / new_name)
    (tmp_path / "split.csv").write_text("a,test\nb,val\nc,train")
    other = tmp_path / "other"
    cli("build-lines", tmp_path / "raw", other, "--split", tmp_path / "split.csv", "--jobs", 1)
    cli("masks", other, "--per-bucket", 10, "--jobs", 1)
    cli("augment", other, "--target", 6, "--size", 64, "--jobs", 1)
    words = ["--checkpoint", run.best, "--conditions", "none", *QUICK_WORDS]
    assert "Not a fair score: lite was trained on 1 of" in cli("evaluate", "--shards", other, *words)
    assert "Not a fair score" not in cli("evaluate", "--shards", dataset, *words)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--features none --perceptual-weights w.pth", "--perceptual-weights"),
        ("--inception-weights w.pth", "--inception-weights"),
        ("--results theirs --conditions none", "--conditions"),
        ("--plugin mine.py", "--plugin"),
        ("--table-metrics psnr", "--table-metrics"),
        ("--table t.md --table-metrics lpips --features none", "LPIPS"),
        ("--figure-pair a", "--figure-pair"),
        ("--table t.xlsx", "t.xlsx"),
        ("--figure f.jpg", "f.jpg"),
        ("--baselines telae", "telea"),
        ("--against nobody", "Telea; bundled"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused_before_any_work(dataset, words, named):
    assert named in cli("evaluate", "--shards", dataset, *words.split(), status=2)
    assert not (dataset / "evaluation").exists()


def test_kept_scores_are_not_computed_again_until_their_inputs_change(dataset, exported, tmp_path, monkeypatch):
    theirs = outside_results(exported, tmp_path / "theirs", 2)
    options = {"checkpoints": "bundled", "results": theirs, "conditions": "none", **QUICK}
    first = evaluate(dataset, **options)
    monkeypatch.setattr(Restorer, "__call__", lambda *arguments, **options: pytest.fail("it restored again"))
    monkeypatch.setattr(methods, "_telea", lambda *arguments: pytest.fail("it filled again"))
    assert evaluate(dataset, **options) == first
    outside_results(exported, theirs, 8)
    assert mean(evaluate(dataset, **options)["rows"][2], "mse_hole") == 64
    build_masks(dataset, per_bucket=10, seed=1, jobs=1)
    with pytest.raises(pytest.fail.Exception, match="again"):
        evaluate(dataset, conditions="none", **QUICK)


def test_a_stopped_run_keeps_the_pictures_that_it_finished(dataset, monkeypatch):
    fills = []
    telea = methods._telea

    def stop_at_the_second(case, pair):
        fills.append(case.name)
        if len(fills) == 2:
            raise KeyboardInterrupt
        return telea(case, pair)

    monkeypatch.setattr(methods, "_telea", stop_at_the_second)
    words = ["--conditions", "none", "--features", "none", "--limit", 2, "--buckets", "10-20", "--jobs", 1]
    cli("evaluate", "--shards", dataset, *words, status=130)
    cli("evaluate", "--shards", dataset, *words)
    assert fills[1:] == [fills[1], fills[1]] != [fills[0], fills[0]]


def test_the_report_shows_the_methods_of_all_runs_on_these_pairs(dataset, exported, tmp_path):
    evaluate(dataset, conditions="none", **QUICK)
    evaluate(dataset, conditions="intact", **QUICK | {"buckets": "1-10"})  # other pairs
    for error in (2, 4):
        latest = evaluate(dataset, results=f"<i>X={outside_results(exported, tmp_path / 'theirs', error)}", **QUICK)
    assert names(latest) == ["Telea", "<i>X"]
    assert names(json.loads((dataset / "evaluation/scores.json").read_text())) == ["Telea", "bundled", "<i>X"]
    cli("report", dataset)
    page = (dataset / "report.html").read_text()
    assert page.count('alt="bundled (no lines)"') == page.count('alt="&lt;i&gt;X"') == 2 and "<i>" not in page


@pytest.mark.parametrize("content", ["", "{}", '{"rows": ['])
def test_damaged_score_files_stop_neither_report_nor_evaluate(dataset, content):
    first = evaluate(dataset, conditions="none", **QUICK)
    for path in (dataset / "evaluation").rglob("*.*"):
        path.write_text(content)
    assert "Run muraldata evaluate again" in cli("report", dataset)
    again = evaluate(dataset, conditions="none", **QUICK)
    assert [row["overall"] for row in again["rows"]] == [row["overall"] for row in first["rows"]]
    assert "evaluate again" not in cli("report", dataset)


def test_runs_are_labelled_by_what_differs(dataset, tmp_path):
    common = {"model": "muralnet", "steps": 2, "batch_size": 1, "crop": 32, "perceptual": "none", "val_pairs": 1}
    runs = [train(dataset, **common, **own).run for own in ({}, {"attention": False, "histogram_weight": 0})]
    mine = shutil.copy(runs[0] / "best.safetensors", tmp_path / "mine.safetensors")
    scores = evaluate(dataset, [*runs, mine, "Ours=bundled"], conditions="none", baselines="none", **QUICK)
    assert names(scores) == ["muralnet", "muralnet, no attention, no histogram loss", "mine", "Ours"]


def test_a_first_stage_is_never_tabled_as_the_whole_model(dataset):
    run = train(dataset, model="muralnet", steps=2, batch_size=1, crop=32, perceptual="none", val_pairs=1)
    whole = Checkpoint.open(run.best)
    training = whole.training | {"unfinished_stage": "structure"}
    save_checkpoint(run.last, {"model": whole.part("model")}, whole.spec, whole.lines, training)
    scores = evaluate(dataset, [run.best, run.last, f"Ours={run.last}"], conditions="none", baselines="none", **QUICK)
    assert names(scores) == ["muralnet", "muralnet, structure stage only", "Ours, structure stage only"]


def test_folders_of_one_name_get_different_labels(dataset, exported, tmp_path):
    folders = [outside_results(exported, tmp_path / tool / "out", 2) for tool in ("lama", "edge")]
    assert names(evaluate(dataset, results=folders, **QUICK)) == ["Telea", "out, lama/out", "out, edge/out"]


def test_one_command_writes_a_papers_tables_and_figure(dataset, exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outside_results(exported, tmp_path / "near", 2)
    outside_results(exported, tmp_path / "far", 16, "_mask")
    cli(
        *("evaluate", "--shards", dataset, "--results", "A_1 & 50%|$x$=near", "--results", "@B=far", "--against", "@b"),
        *("--table", "t.tex", "--table", "t.md", "--table", "t.csv", "--table-metrics", "psnr_hole,mse_hole"),
        *("--figure", "f.pdf", "--figure", "f.png", "--per-picture", "p.csv", "--json", "s.json", *QUICK_WORDS),
    )
    latex = (tmp_path / "t.tex").read_text()
    assert r" & A\_1 \& 50\%\textbar{}\$x\$ & \textbf{42.11} & \textbf{42.11} & \textbf{42.11} \\" in latex
    assert r" & @B & 24.05 & 24.05 & 24.05 \\" in latex and r"@B & +18.06 & $-$252 \\" in latex
    assert r"| MSE (hole) | A\_1 \& 50%\|\$x\$ | **4** | **4** | **4** |" in (tmp_path / "t.md").read_text()
    last = read_csv(tmp_path / "t.csv")[-1]
    assert last == {"Metric": "MSE (hole)", "Method": "'@B", "10-20 %": "256", "40-50 %": "256", "All": "256"}

    pictures = read_csv(tmp_path / "p.csv")
    telea = json.loads((tmp_path / "s.json").read_text())["rows"][0]
    assert len(pictures) == 6 and (tmp_path / "near" / f"{pictures[0]['pair']}.png").exists()
    assert np.mean([float(row["psnr"]) for row in pictures[:2]]) == pytest.approx(mean(telea, "psnr"))

    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    height, width, _ = read_image(tmp_path / "f.png").shape
    assert (round(width / 525), round(height / 525)) == (6, 2)


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("table", "a.tex"),
        ("table", "a.md"),
        ("table", "a.csv"),
        ("per_picture", "a.csv"),
        ("json", "a.json"),
        ("figure", "a.png"),
        ("figure", "a.pdf"),
    ],
)
def test_only_our_own_tables_and_figures_are_replaced(dataset, exported, tmp_path, option, name):
    path = tmp_path / name
    options = {option: path, "results": outside_results(exported, tmp_path / "theirs", 2), "baselines": "none"}
    options |= QUICK | {"buckets": "1-10"}
    evaluate(dataset, **options)
    ours = path.read_bytes()
    evaluate(dataset, **options)
    assert path.read_bytes() == ours
    paper = b"My paper" if option == "figure" else b"My paper\n" + ours
    path.write_bytes(paper)
    with pytest.raises(MuralError, match="not written by muraldata"):
        evaluate(dataset, **options)
    assert path.read_bytes() == paper


def test_json_replaces_no_other_json_file(dataset):
    before = manifest_of(dataset)
    said = cli("evaluate", "--shards", dataset, "--json", dataset / "manifest.json", *QUICK_WORDS, status=1)
    assert "not written by muraldata evaluate" in said and manifest_of(dataset) == before


def test_published_scores_show_no_folder(dataset, exported, tmp_path):
    theirs = outside_results(exported, tmp_path / "secret/theirs", 2)
    scores = evaluate(dataset, results=theirs, json=tmp_path / "s.json", **QUICK)
    assert names(scores) == ["Telea", "theirs"]
    assert "secret" not in (tmp_path / "s.json").read_text()


def test_the_figure_shows_the_chosen_pair_in_each_column(dataset, exported, tmp_path):
    name = max((exported / "test/images").glob("*_50-60.png")).name
    for path in (exported / "test/images").iterdir():
        save(tmp_path / "blue" / path.name, np.full((64, 64, 3), (0, 0, 255 * (path.name == name)), np.uint8))
    options = {"results": tmp_path / "blue", "baselines": "none", "features": "none", "buckets": "1-10,50-60"}
    evaluate(dataset, figure=tmp_path / "f.png", figure_pair=name, **options)
    columns = np.array_split(read_image(tmp_path / "f.png"), 4, axis=1)
    blue_shares = [(column == (0, 0, 255)).all(axis=2).mean() for column in columns]
    assert blue_shares[2] > 0.3 and sum(blue_shares) == blue_shares[2]
    with pytest.raises(MuralError, match="named 'nothing'"):
        evaluate(dataset, figure=tmp_path / "f.png", figure_pair="nothing", **options)
