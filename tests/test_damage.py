"""Photographs that are already damaged: in a dataset, their damage is known, kept and never drawn."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from damage_helpers import LOSS, SIDE, build, collection, is_magenta, make
from helpers import SIZE, box_mask, cli, contents, manifest_of, save
from PIL import Image

import muraldata
from muraldata import ShardDataset, paint
from muraldata.dataset.samples.views import Pyramid, random_view
from muraldata.dataset.settings import SampleSettings
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.shards import ShardReader
from muraldata.masks.buckets import bucket_of


def white_in(path):
    return np.asarray(Image.open(path).convert("L")) > 127


def grown(mask, radius):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


@pytest.fixture
def work(magenta, tmp_path):
    return shutil.copytree(magenta, tmp_path / "work")


def test_the_masks_lie_beside_the_drawings_and_damage_draws_no_lines(magenta):
    out = magenta / "out"
    assert sorted(path.name for path in (out / "damage").iterdir()) == ["p0.png", "p1.png", "p2.png"]
    assert np.array_equal(white_in(out / "damage/p0.png"), LOSS)
    for layer in ("lines", "sketches"):
        ink = ~white_in(out / layer / "p0.png")
        assert ink.any() and not ink[grown(LOSS, 3)].any()
    assert muraldata.verify(out) == {}


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_valid_goes_through_the_pictures_warp_and_nothing_lies_on_damage(magenta, split):
    items = list(ShardDataset(magenta / "out", split))
    assert len({item["name"] for item in items}) == len(items)
    assert any(not item["valid"].all() for item in items)
    for item in items:
        damage = item["valid"][0].numpy() == 0
        assert not (is_magenta(item) & ~damage).any()
        assert not (damage & ~grown(is_magenta(item), 3))[3:-3, 3:-3].any()
        assert not item["mask"][0].numpy()[damage].any()
        assert not (item["lines"] | item["sketch"])[0].numpy()[grown(damage, 3)].any()


def test_no_valid_pixel_takes_colour_from_the_damage(magenta, green):
    for one, other in zip(ShardDataset(magenta / "out"), ShardDataset(green / "out"), strict=True):
        assert torch.equal(one["valid"], other["valid"])
        assert ((one["image"].int() - other["image"]).abs() * one["valid"]).max() <= 2  # rounding in the warp


@pytest.mark.parametrize("seed", range(20))
def test_at_any_scale_a_valid_pixel_is_free_of_damage(seed):
    rng = np.random.default_rng(seed)
    damage = rng.random((301, 277)) < 0.002
    pyramid = Pyramid(np.dstack([damage * np.uint8(255)] * 3), np.zeros_like(damage), damage)
    view = random_view(rng, damage.shape, SampleSettings(size=32, max_span=6))
    image, _ = pyramid.render(view, 32)
    assert image[~pyramid.render_damage(view, 32)].max() <= 1


def test_held_out_holes_keep_their_bucket_among_the_valid_pixels(magenta):
    for item in ShardDataset(magenta / "out", "test"):
        assert bucket_of(float(item["mask"].sum() / item["valid"].sum())) == item["bucket"]


def test_a_users_transforms_move_the_damage_too(work):
    flip = {"__class_fullname__": "VerticalFlip", "p": 1.0}
    (work / "flip.json").write_text(json.dumps({"transform": {"__class_fullname__": "Compose", "transforms": [flip]}}))
    muraldata.augment(work / "out", target=8, transforms=work / "flip.json", jobs=1)
    items = list(ShardDataset(work / "out"))
    assert any(is_magenta(item).any() for item in items)
    assert not any((is_magenta(item) & (item["valid"][0].numpy() > 0)).any() for item in items)


def test_crops_avoid_damage_and_a_ruin_is_left_out(tmp_path):
    all_but_a_corner = ~box_mask((SIDE, SIDE), (0, 0, 50, 50))
    all_but_the_middle = ~box_mask((SIDE, SIDE), (34, 34, 60, 60))
    ruin = ~box_mask((SIDE, SIDE), (0, 0, 20, SIDE))
    result = make(collection(tmp_path, losses=(all_but_the_middle, None, all_but_a_corner, ruin)))
    assert result.too_damaged == ["p3"] and result.samples == {"train": 40, "val": 4, "test": 1}
    for split in ("train", "test"):
        assert min(item["valid"].float().mean() for item in ShardDataset(tmp_path / "out", split)) >= 0.5


def test_a_transparent_area_is_damage_without_any_mask(work):
    margin = box_mask((SIDE, SIDE), (0, 0, SIDE, 20))
    for seed in (2, 3):
        save(work / f"raw/p{seed}.png", np.dstack([paint(seed, SIDE, SIDE)[0], ~margin * np.uint8(255)]))
    build(work)
    assert np.array_equal(white_in(work / "out/damage/p2.png"), margin | LOSS)
    assert np.array_equal(white_in(work / "out/damage/p3.png"), margin)


def test_masks_that_mark_nothing_change_no_shard(raw, dataset, tmp_path):
    before = contents(dataset / "shards")
    save(tmp_path / "masks/p00.png", np.zeros((160, 160), bool))
    muraldata.build_lines(raw, dataset, damage=tmp_path / "masks", jobs=1)
    assert muraldata.augment(dataset, jobs=1).written == 0 and contents(dataset / "shards") == before
    assert ShardDataset(dataset)[0]["valid"].all()


def test_a_rerun_does_nothing_and_the_masks_can_be_taken_back(work):
    assert build(work).processed == 0 and muraldata.augment(work / "out").written == 0
    assert build(work, damage="none").processed == 3
    assert not list((work / "out/damage").iterdir())
    assert (~white_in(work / "out/lines/p0.png"))[grown(LOSS, 3)].any()


def test_an_edited_mask_is_used_and_kept(work):
    edited = LOSS | box_mask(LOSS.shape, (0, 0, 12, 64))
    save(work / "out/damage/p0.png", edited * np.uint8(255))
    assert "run augment again" in muraldata.verify(work / "out")["damage/p0.png"]
    assert muraldata.augment(work / "out", jobs=1).written == 1
    assert np.array_equal(ShardDataset(work / "out", "test")[0]["valid"][0] == 0, edited[:SIZE, :SIZE])
    assert "Kept 1 edited damage mask" in cli(
        "build-lines", work / "raw", work / "out", "--damage", "none", "--jobs", 1
    )
    assert np.array_equal(white_in(work / "out/damage/p0.png"), edited)
    assert not (~white_in(work / "out/lines/p0.png"))[edited].any()


def test_an_edited_mask_follows_its_picture_when_another_takes_the_name(work):
    edited = box_mask(LOSS.shape, (40, 40, 50, 50))
    save(work / "out/damage/p3.png", edited)
    (work / "raw/p3.png").rename(work / "p3.png")
    save(work / "raw/p3.png", paint(9, SIDE, SIDE)[0])
    build(work)
    assert not (work / "out/damage/p3.png").exists() and len(list(work.glob("out/set-aside/damage/*.png"))) == 1

    (work / "raw/north").mkdir()
    (work / "p3.png").rename(work / "raw/north/wall.png")
    assert build(work).damage_shares["north/wall"] == edited.mean()
    assert np.array_equal(white_in(work / "out/damage/north/wall.png"), edited)
    assert not (~white_in(work / "out/lines/north/wall.png"))[edited].any()
    assert build(work).processed == 0


def test_an_edited_mask_outlives_the_manifest(work):
    edited = box_mask(LOSS.shape, (40, 40, 50, 50))
    save(work / "out/damage/p3.png", edited)
    for file in ("manifest.json", ".spare/manifest.json"):
        (work / "out" / file).write_text("")
    (work / "raw/p3.png").rename(work / "raw/wall.png")
    build(work)
    assert np.array_equal(white_in(work / "out/damage/wall.png"), edited)


def test_a_lost_mask_stops_augment_and_build_lines_restores_it(work):
    (work / "out/damage/p2.png").unlink()
    assert muraldata.verify(work / "out") == {"damage/p2.png": "missing"}
    assert "p2.png is missing" in cli("augment", work / "out", status=1)
    assert build(work).processed == 1 and muraldata.augment(work / "out").written == 0


def test_a_photograph_whose_mask_is_unreadable_is_not_taken_for_intact(work):
    (work / "masks/p2.png").write_bytes(b"\x89PNG")
    assert list(build(work).failed) == ["p2.png"] and "p2" not in manifest_of(work / "out")["sources"]


def test_a_misnamed_mask_is_a_failure(work):
    (work / "masks/p2.png").rename(work / "masks/p22.png")
    assert "p22.png: no photograph has" in cli("build-lines", work / "raw", work / "out", "--jobs", 1, status=1)


def test_labelme_files_beside_the_photographs_give_damage_and_bank_masks_by_label(work):
    shapes = [
        {"label": "loss", "shape_type": "rectangle", "points": [[10, 10], [59, 59]]},
        {"label": "figure", "shape_type": "rectangle", "points": [[80, 80], [120, 120]]},
    ]
    annotation = {"shapes": shapes, "imagePath": "p3.png", "imageHeight": SIDE, "imageWidth": SIDE}
    (work / "raw/p3.json").write_text(json.dumps(annotation))
    assert build(work, damage=work / "raw", label="loss").damage_shares == {"p3": pytest.approx(0.15, abs=0.01)}
    assert "--label loss" in cli("build-lines", work / "raw", work / "out")
    assert build(work, label="none").damage_shares == {"p3": pytest.approx(0.25, abs=0.01)}

    muraldata.build_masks(work / "out", from_dir=work / "raw", label="loss", jobs=1)
    muraldata.augment(work / "out", jobs=1)
    first = next(iter(ShardDataset(work / "out").pairs.masks("10-20")))
    assert first[6:29, 6:29].all() and not first[32:].any()


def test_an_export_hides_the_damage_and_an_import_knows_it_again(magenta, tmp_path):
    muraldata.export(magenta / "out", to=tmp_path / "export", only="test")
    muraldata.import_dataset(tmp_path / "export", tmp_path / "again", jobs=1)
    again = {item["name"]: item for item in ShardDataset(tmp_path / "again", "test")}
    for item in ShardDataset(magenta / "out", "test"):
        hidden = white_in(tmp_path / f"export/test/masks/{item['name']}.png")
        assert np.array_equal(hidden, item["mask"][0] | 1 - item["valid"][0])
        assert all(torch.equal(item[layer], again[item["name"]][layer]) for layer in ("valid", "mask", "lines"))


def test_shapes_join_the_training_masks_from_training_sources_only(work):
    out = work / "out"
    held_out = [item["mask"] for item in ShardDataset(out, "test")]

    def shapes():
        manifest = Manifest.load(out)
        banks = [ShardReader(manifest, shard).columns for shard in manifest.masks]
        rows = {row for bank in banks for row in zip(bank["origin"], bank["split"], strict=True)}
        return {row for row in rows if row[0].startswith(b"damage/")}

    cli("masks", out, "--from-damage", "--jobs", 1)
    assert shapes() == {(b"damage/p2.png", b"train")}
    corner = LOSS[:SIZE, :SIZE]
    assert any(np.array_equal(mask, corner) for mask in ShardDataset(out).pairs.masks(bucket_of(corner.mean())))
    assert all(torch.equal(a, b["mask"]) for a, b in zip(held_out, ShardDataset(out, "test"), strict=True))

    (work / "split.csv").write_text("p2,test\np1,val\n")
    build(work)
    muraldata.augment(out, jobs=1)
    assert shapes() == {(b"damage/p0.png", b"train")}
