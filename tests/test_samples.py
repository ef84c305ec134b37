"""Augmentation, shards and ShardDataset."""

import dataclasses
import importlib
import subprocess
import sys
from collections import Counter

import cv2
import h5py
import numpy as np
import pytest
import torch
from helpers import SIZE, TARGET, cli, contents, manifest_of, save, splits_of
from torch.utils.data import DataLoader

from muraldata import MuralError, ShardDataset, augment, build_lines, build_masks, paint, read_image, verify
from muraldata.base.settings import setting
from muraldata.dataset.samples.views import Pyramid, View, random_view, recolour
from muraldata.dataset.settings import SampleSettings
from muraldata.lines.canny import sketch_of
from muraldata.lines.settings import LineSettings
from muraldata.masks.buckets import BUCKETS, bucket_of


def views(shape, number, **options):
    return [random_view(np.random.default_rng(k), shape, SampleSettings(size=SIZE, **options)) for k in range(number)]


@pytest.mark.parametrize("shape", [(64, 64), (70, 900), (91, 91), (5000, 4000)])
@pytest.mark.parametrize("rotation", [0, 30, 180])
def test_no_view_leaves_its_source_or_shrinks_it_to_a_thumbnail(shape, rotation):
    for view in views(shape, 200, rotation=rotation):
        reach = view.span * SIZE / 2 * (abs(np.cos(view.angle)) + abs(np.sin(view.angle)))
        assert all(reach - 1e-6 <= at <= side - reach + 1e-6 for at, side in zip(view.centre, shape[::-1], strict=True))
        assert 0.8 - 1e-6 <= view.span <= 2 + 1e-6


def test_thin_lines_stay_connected_and_on_their_strokes():
    canvas = np.zeros((200, 200), np.uint8)
    cv2.circle(canvas, (100, 100), 20, 1)
    pyramid = Pyramid(np.dstack([255 - 255 * canvas] * 3), canvas > 0)
    for view in views(canvas.shape, 100, rotation=180):
        image, lines = pyramid.render(View((100.3, 99.6), view.span, view.angle, view.mirrored), SIZE)
        assert cv2.connectedComponents((~lines).view(np.uint8), connectivity=4)[0] == 3  # the ring is still closed
        assert image[lines].max() < 240 and image[~lines].min() > 120


@pytest.mark.parametrize(("span", "most"), [(1.3, 40), (1.6, 30), (1.9, 12)])
def test_shrinking_does_not_alias(span, most):
    stripes = np.zeros((300, 300, 3), np.uint8)
    stripes[:, ::2] = 255
    pyramid = Pyramid(stripes, np.zeros((300, 300), bool))
    assert pyramid.render(View((150, 150), span, 0.1, False), SIZE)[0].std() < most  # of 127


@pytest.mark.parametrize(("angle", "mirrored", "move"), [(0, True, np.fliplr), (np.pi / 2, False, np.rot90)])
def test_a_view_mirrors_and_turns_its_square(angle, mirrored, move):
    image = paint(0, 100, 100)[0]
    rendered, _ = Pyramid(image, np.zeros((100, 100), bool)).render(View((52, 42), 1, angle, mirrored), SIZE)
    assert np.abs(rendered.astype(int) - move(image[10:74, 20:84])).max() <= 1


def test_recolouring_keeps_grey_neutral_and_spans_the_stated_brightness():
    grey = np.full((8, 8, 3), 100, np.uint8)
    colours = np.array([recolour(np.random.default_rng(seed), grey, 0.2)[0, 0] for seed in range(100)])
    assert np.ptp(colours, axis=1).max() <= 1
    assert 80 <= colours.min() <= 83 and 117 <= colours.max() <= 120


def test_training_masks_come_in_all_eight_orientations(built):
    pairs = ShardDataset(built, buckets=["20-30"]).pairs
    drawn = {pairs.pair(index, epoch).mask.tobytes() for index in range(TARGET) for epoch in range(10)}
    stored = list(pairs.masks("20-30"))
    assert drawn == {np.rot90(side, k).tobytes() for mask in stored for side in (mask, mask.T) for k in range(4)}


def test_the_target_is_met_exactly_and_spread_evenly_over_the_training_sources(built):
    counts = Counter(item["source"] for item in ShardDataset(built))
    assert counts.total() == TARGET and max(counts.values()) - min(counts.values()) <= 1
    assert set(counts) == {name for name, split in splits_of(built).items() if split == "train"}


def test_an_item_holds_what_the_docs_say(built):
    for item in ShardDataset(built, buckets=["10-20", "50-60"]):
        assert item["image"].shape == (3, SIZE, SIZE) and item["image"].dtype == torch.uint8
        assert all(item[name].shape == (1, SIZE, SIZE) and item[name].max() <= 1 for name in ("lines", "mask"))
        assert bucket_of(item["mask"].float().mean().item()) == item["bucket"] in ("10-20", "50-60")
        sketch = sketch_of(item["image"].permute(1, 2, 0).contiguous().numpy(), LineSettings().canny)
        assert np.array_equal(item["sketch"][0], sketch)


def test_training_masks_change_each_epoch_and_held_out_ones_never(built):
    train, test = ShardDataset(built), ShardDataset(built, "test")
    first, second = ([item["mask"] for item in train] for _ in range(2))
    assert sum(map(torch.equal, first, second)) < 5
    train.set_epoch(0)
    assert torch.equal(train[7]["mask"], first[7])
    assert all(torch.equal(a["mask"], b["mask"]) for a, b in zip(list(test), test, strict=True))
    assert Counter(item["bucket"] for item in test) == dict.fromkeys(BUCKETS, len(test) // 6)
    assert not any(torch.equal(item["mask"], mask) for item in test for mask in first + second)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_of_any_kind_read_the_same_items(built, method):
    samples, alone = ShardDataset(built), ShardDataset(built)
    assert torch.equal(samples[0]["image"], alone[0]["image"])  # so a file has been read before the workers start
    (ours,) = DataLoader(samples, TARGET, num_workers=1, multiprocessing_context=method)
    (expected,) = DataLoader(alone, TARGET)
    assert torch.equal(ours["image"], expected["image"]) and torch.equal(ours["mask"], expected["mask"])


def test_h5py_alone_reads_a_shard(built):
    item = ShardDataset(built)[3]
    with h5py.File(built / "shards" / manifest_of(built)["shards"][0]["file"]) as shard:
        assert np.array_equal(shard["image"][3], item["image"].permute(1, 2, 0))
        assert np.array_equal(np.unpackbits(shard["lines"][3], axis=1, count=shard.attrs["size"]), item["lines"][0])
        assert shard["source"][3].decode() == item["source"]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_shard_that_is_open_in_h5py_is_read(dataset, mode):
    expected = ShardDataset(dataset)[3]["image"]
    with h5py.File(dataset / "shards" / manifest_of(dataset)["shards"][0]["file"], mode):
        assert torch.equal(ShardDataset(dataset)[3]["image"], expected)
        assert verify(dataset, jobs=1) == {}


def test_a_shard_that_another_process_has_open_in_h5py_is_read(dataset):
    path = dataset / "shards" / manifest_of(dataset)["shards"][0]["file"]
    script = "import sys, h5py; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        assert ShardDataset(dataset)[3]["image"].any() and verify(dataset, jobs=1) == {}


def with_a_new_setting(settings_class):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(settings_class):
        grain: float = setting(0.0, "A setting of a later release.")

        @classmethod
        def part_of(cls, whole):
            return cls(**settings_class.part_of(whole).as_dict())

    return Later


def test_a_new_setting_rebuilds_nothing_at_its_default(built, dataset, monkeypatch):
    for module_name, class_name in (("augment", "SampleSettings"), ("bank", "BankSettings")):
        module = importlib.import_module(f"muraldata.dataset.samples.{module_name}")
        monkeypatch.setattr(module, class_name, with_a_new_setting(getattr(module, class_name)))
    assert augment(dataset, jobs=1).written == 0
    build_masks(dataset, jobs=1)
    assert contents(dataset) == contents(built)


def test_jpeg_shrinks_only_the_training_shards(built, dataset):
    augment(dataset, target=TARGET, size=SIZE, codec="jpeg", jobs=1)
    old, new = (manifest_of(folder)["shards"] for folder in (built, dataset))
    assert [s for s in old if s["part"] != "train"] == [s for s in new if s["part"] != "train"]
    assert new[0]["bytes"] < old[0]["bytes"] / 2.5
    assert (ShardDataset(built)[0]["image"].float() - ShardDataset(dataset)[0]["image"]).abs().mean() < 6


def test_changed_settings_leave_no_old_shard_and_keep_other_files(built, dataset):
    (dataset / "shards/train-mine.h5").write_text("mine")
    augment(dataset, target=7, size=32, jobs=1)
    assert len(ShardDataset(dataset)) == 7 and ShardDataset(dataset)[0]["mask"].shape == (1, 32, 32)
    augment(dataset, target=TARGET, size=SIZE, jobs=2)
    assert contents(dataset).keys() - contents(built).keys() == {"shards/train-mine.h5"}
    assert contents(built).items() <= contents(dataset).items()


def test_small_sources_are_reported_and_not_enlarged(raw, tmp_path):
    for path in raw.iterdir():
        save(tmp_path / "raw" / path.name, read_image(path))
    save(tmp_path / "raw/stamp.png", paint(30, 40, 200)[0])
    (tmp_path / "split.csv").write_text("p00,val\np01,test")
    build_lines(tmp_path / "raw", tmp_path / "out", split=tmp_path / "split.csv")
    assert "smaller than 64 px: stamp" in cli("augment", tmp_path / "out", "--target", 20, "--size", 64, "--jobs", 1)
    assert "stamp" not in {item["source"] for item in ShardDataset(tmp_path / "out")}


def test_a_users_pipeline_moves_picture_and_lines_together(dataset, tmp_path):
    from muraldata.dataset.samples.transforms import albumentations as A

    augment(dataset, target=10, size=SIZE, colour=0, jobs=1)
    plain = ShardDataset(dataset)[0]
    A.save(A.Compose([A.VerticalFlip(p=1)]), tmp_path / "flip.json")
    augment(dataset, target=10, size=SIZE, transforms=tmp_path / "flip.json", jobs=1)
    assert all(torch.equal(ShardDataset(dataset)[0][name], plain[name].flip(1)) for name in ("image", "lines"))
    A.save(A.Compose([A.Normalize()]), tmp_path / "float.json")
    with pytest.raises(MuralError, match="Normalize"):
        augment(dataset, target=10, size=SIZE, transforms=tmp_path / "float.json", jobs=1)
