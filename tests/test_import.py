"""Published sets, as they are: their split, their drawings and their own test masks."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import DATA, box_mask, cli, contents, needs_data, published_set, save, splits_of
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import muraldata
from muraldata import MuralError, ShardDataset, import_dataset, paint, read_image

QUICK = {"conditions": "intact", "features": "none", "jobs": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return published_set(tmp_path_factory.mktemp("published"))


@pytest.fixture
def tree(original, tmp_path):
    return shutil.copytree(original, tmp_path / "set")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "imported"


def items_by_name(out, split="test"):
    return {item["name"]: item for item in ShardDataset(out, split)}


def assert_pairs_are_the_publishers(out, original):
    items = items_by_name(out)
    assert sorted(items) == ["m5", "m6"]
    for name, item in items.items():
        image = read_image(original / f"test/images/{name}.png")
        height, width = image.shape[:2]
        mask = Image.open(original / f"test/masks/{name}.png").resize((width, height), Image.NEAREST)
        assert np.array_equal(item["image"].permute(1, 2, 0), image)
        assert np.array_equal(item["lines"][0], read_image(original / f"test/edges/{name}.png")[..., 0] == 0)
        assert np.array_equal(item["mask"][0], np.asarray(mask) > 0)


def test_build_lines_stops_on_a_published_set_and_points_to_import(original, out):
    assert f"muraldata import {original} {out}" in cli("build-lines", original, out, status=1)
    assert "muraldata import" in cli("build-lines", original / "test", out, status=1)
    assert not (out / "images").exists()


def test_build_lines_still_takes_photographs_with_their_drawings_and_masks_inside(original, tmp_path, out):
    raw = shutil.copytree(original / "train/images", tmp_path / "raw")
    shutil.copytree(original / "train/edges", raw / "lines")
    save(raw / "masks/m0.png", box_mask((48, 48), (4, 4, 12, 12)))
    assert "scaled from 48 x 48 px" in cli("build-lines", raw, out, "--lines", raw / "lines", "--damage", raw / "masks")
    assert sorted(splits_of(out)) == ["m0", "m1", "m2"]


@pytest.mark.parametrize("folders", [("train", "test"), ("images", "damaged"), ("cave/masks", "cave/north")])
def test_folders_of_photographs_may_have_such_names(tmp_path, out, folders):
    for seed, folder in enumerate(folders):
        save(tmp_path / "raw" / folder / "a.png", paint(seed, 48, 48)[0])
    assert muraldata.build_lines(tmp_path / "raw", out, jobs=1).processed == 2


def test_the_split_stands_and_test_pictures_stay_whole_with_their_own_masks(original, out):
    said = cli("import", original, out, "--jobs", 1)
    assert "scaled from 48 x 48 px" in said and f"Next: muraldata evaluate --shards {out}" in said
    assert all(name.startswith(f"{split}/") for name, split in splits_of(out).items()) and len(splits_of(out)) == 7
    assert_pairs_are_the_publishers(out, original)
    assert muraldata.verify(out) == {}
    before = contents(out)
    assert import_dataset(original, out).processed == 0 and contents(out) == before


def test_evaluate_scores_exactly_those_pairs_with_no_other_step(original, out, tmp_path):
    import_dataset(original, out, jobs=1)
    expected = {}
    for name, item in items_by_name(out).items():
        truth = item["image"].permute(1, 2, 0).numpy()
        result = np.where(item["mask"][0, ..., None], np.uint8(128), truth)
        save(tmp_path / f"grey/{name}.png", result)
        expected[name] = peak_signal_noise_ratio(truth, result)
    scores = muraldata.evaluate(out, "bundled", results=tmp_path / "grey", per_picture=tmp_path / "each.csv", **QUICK)
    with (tmp_path / "each.csv").open(encoding="utf-8-sig") as file:
        found = {row["pair"]: float(row["psnr"]) for row in csv.DictReader(file) if row["method"] == "grey"}
    assert scores["pairs"] == 2 and found == pytest.approx(expected, abs=1e-3)
    assert "grey" in muraldata.write_report(out).read_text()


def test_augment_cuts_only_training_and_train_validates_on_whole_pictures(original, out):
    import_dataset(original, out, jobs=1)
    muraldata.build_masks(out, per_bucket=3, jobs=1)
    assert muraldata.augment(out, target=6, size=32, jobs=1).samples == {"train": 6, "val": 2, "test": 2}
    assert {item["source"] for item in ShardDataset(out)} == {"train/m0", "train/m1", "train/m2"}
    assert muraldata.train(out, model="lite", steps=1, perceptual="none", device="cpu", jobs=1).best_psnr > 10
    assert_pairs_are_the_publishers(out, original)
    assert muraldata.verify(out) == {}


def test_the_muralnet_authors_folder_is_a_test_set(tree, original, out):
    for ours, theirs in (("images", "input"), ("edges", "edge"), ("masks", "mask")):
        (tree / "test" / ours).rename(tree / "test" / theirs)
    folder = (tree / "test").rename(tree / "examples")
    assert import_dataset(folder, out, jobs=1).splits == {"train": 0, "val": 0, "test": 2}
    assert_pairs_are_the_publishers(out, original)
    assert "has no training pictures" in cli("augment", out, "--target", 5, status=1)
    assert "has no train pictures" in cli("train", "--shards", out, status=1)


@pytest.mark.parametrize("names", [("00000", "00001"), ("m5_mask", "m6_mask001")])
def test_masks_of_other_names_are_paired(tree, original, out, names):
    for old, new in zip(("m5", "m6"), names, strict=True):
        (tree / f"test/masks/{old}.png").rename(tree / f"test/masks/{new}.png")
    import_dataset(tree, out, jobs=1)
    assert_pairs_are_the_publishers(out, original)


@pytest.mark.parametrize("give", ["", "walls_test.flist"])
def test_edgeconnects_lists_pair_by_order_and_are_found_after_a_move(original, tmp_path, out, give):
    source = tmp_path / "datasets"
    lists = {"walls_test": [], "walls_edges_test": [], "masks_test": []}
    for name, mask_name in (("m6", "b"), ("m5", "z")):
        save(source / f"walls/{name}.png", read_image(original / f"test/images/{name}.png"))
        save(source / f"canny/{name}.png", 255 - read_image(original / f"test/edges/{name}.png")[..., 0])
        save(source / f"holes/{mask_name}.png", read_image(original / f"test/masks/{name}.png"))
        lists["walls_test"].append(f"/home/author/datasets/walls/{name}.png")
        lists["walls_edges_test"].append(f"./datasets/canny/{name}.png")
        lists["masks_test"].append(f"D:\\work\\holes\\{mask_name}.png")
    for name, entries in lists.items():
        (source / f"{name}.flist").write_text("\r\n".join(entries) + "\r\n\r\n")
    assert import_dataset(source / give, out, jobs=1).failed == {}
    assert_pairs_are_the_publishers(out, original)


def test_a_picture_that_is_listed_with_two_masks_gives_two_pairs_of_one_source(original, tmp_path, out):
    (source := tmp_path / "lists").mkdir()
    (source / "test.flist").write_text(f"{original}/test/images/m5.png\n" * 2 + "gone/m7.png\n")
    (source / "test_masks.flist").write_text("".join(f"{original}/test/masks/m{k}.png\n" for k in (5, 6, 6)))
    assert list(import_dataset(source, out, jobs=1).failed) == ["test/m7.png"]
    first, second = ShardDataset(out, "test")
    assert first["source"] == second["source"] and first["bucket"] != second["bucket"] and first["lines"].any()


def test_our_own_export_gives_back_the_same_pairs(built, tmp_path, out):
    muraldata.export(built, to=tmp_path / "export", only="test")
    import_dataset((tmp_path / "export").rename(tmp_path / "moved"), out, jobs=1)
    again = items_by_name(out)
    assert len(again) == len(ShardDataset(built, "test"))
    for item in ShardDataset(built, "test"):
        for key, value in item.items():
            other = again[item["name"]][key]
            assert torch.equal(value, other) if torch.is_tensor(value) else value == other


def test_an_imported_set_is_exported_under_its_own_names_and_follows_a_new_mask(tree, out, tmp_path):
    import_dataset(tree, out, jobs=1)
    assert muraldata.export(out, to=tmp_path / "export") == {"val": 2, "test": 2}
    mask = box_mask((96, 96), (0, 0, 96, 80))
    save(tree / "test/masks/m5.png", mask)
    import_dataset(tree, out, jobs=1)
    muraldata.export(out, to=tmp_path / "export")
    assert np.array_equal(read_image(tmp_path / "export/test/masks/m5.png")[..., 0] > 0, mask)
    scores = muraldata.evaluate(out, baselines="none", **QUICK)
    assert scores["pairs"] == 2 and scores["buckets"][-1] == "60-100"


def test_a_painting_in_two_splits_is_reported_and_stays(tree, out):
    image, lines = paint(0, 96, 96)
    save(tree / "test/images/m5.png", np.fliplr(image))
    save(tree / "test/edges/m5.png", np.fliplr(~lines))
    assert "test/m5, train/m0" in cli("import", tree, out, "--jobs", 1)
    assert import_dataset(tree, out).leaks == [["test/m5", "train/m0"]]
    assert splits_of(out)["test/m5"] == "test" and splits_of(out)["train/m0"] == "train"
    assert muraldata.verify(out) == {"test/m5, train/m0": "split overlap: one painting is in test and train"}


def test_missing_validation_comes_from_training_and_missing_masks_are_generated(tree, out):
    shutil.rmtree(tree / "val")
    shutil.rmtree(tree / "test/masks")
    assert import_dataset(tree, out, jobs=1).splits == {"train": 2, "val": 1, "test": 2}
    assert [item["bucket"] for item in ShardDataset(out, "test")] == ["1-10", "10-20"]
    before = splits_of(out)
    import_dataset(tree, out)
    assert splits_of(out) == before and len(ShardDataset(out, "val")) == 1


def test_black_holes_are_refused_and_then_read_with_invert(tree, original, out):
    for path in tree.glob("*/masks/*.png"):
        save(path, 255 - read_image(path))
    assert "add --invert" in cli("import", tree, out, status=1)
    import_dataset(tree, out, invert=True, jobs=1)
    assert_pairs_are_the_publishers(out, original)


@pytest.mark.parametrize("fault", ["missing", "empty", "cut"])
def test_a_picture_without_a_usable_mask_is_named_and_left_out(tree, out, fault):
    path = tree / "test/masks/m5.png"
    if fault == "missing":
        path.unlink()
    elif fault == "empty":
        save(path, np.zeros((48, 48), np.uint8))
    else:
        path.write_bytes(path.read_bytes()[:60])
    assert "Failed: test/m5.png" in cli("import", tree, out, "--jobs", 1, status=1)
    assert list(items_by_name(out)) == ["m6"] and muraldata.verify(out) == {}


def test_labelme_files_serve_as_test_masks(tree, out):
    (tree / "test/masks/m5.png").unlink()
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": points}
        for label, points in (("loss", [[10, 10], [49, 49]]), ("stamp", [[60, 60], [90, 90]]))
    ]
    annotation = {"shapes": shapes, "imagePath": "../images/m5.jpg", "imageHeight": 96, "imageWidth": 96}
    (tree / "test/masks/m5.json").write_text(json.dumps(annotation))
    shutil.rmtree(tree / "val")
    import_dataset(tree, out, label="loss", jobs=1)
    mask = items_by_name(out)["m5"]["mask"][0]
    assert mask[12:48, 12:48].all() and not mask[55:].any()


def test_the_two_commands_refuse_each_others_datasets_and_inputs(original, raw, dataset, out):
    import_dataset(original, out, jobs=1)
    with pytest.raises(MuralError, match="was made by import"):
        muraldata.build_lines(raw, out)
    with pytest.raises(MuralError, match="was made by build-lines"):
        import_dataset(original, dataset)
    with pytest.raises(MuralError, match="use build-lines"):
        import_dataset(raw, out)


@needs_data
def test_the_authors_own_jpeg_drawings_are_read_as_ink_on_paper(tmp_path, out):
    for name in ("000740", "real-322"):
        for ours, theirs in (("images", "input"), ("lines", "edge")):
            (tmp_path / "test" / theirs).mkdir(parents=True, exist_ok=True)
            shutil.copy(DATA / f"line-pairs/{ours}/{name}.jpg", tmp_path / "test" / theirs)
        save(tmp_path / f"test/mask/{name}.png", box_mask((512, 512), (100, 100, 256, 256)))
    import_dataset(tmp_path / "test", out, jobs=1)
    for item in ShardDataset(out, "test"):
        assert item["image"].shape == (3, 720, 720) and item["mask"].sum() == 360**2
        assert 0.03 < item["lines"].float().mean() < 0.25
