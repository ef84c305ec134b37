import numpy as np
import pytest
from helpers import DATA, SIZE, box_mask, cli, needs_data, save

from muraldata import ShardDataset, augment, build_masks
from muraldata.masks.buckets import BUCKETS, bucket_of
from muraldata.masks.generate import KINDS, generate_mask
from muraldata.masks.read import resized_mask


def test_a_bucket_holds_its_upper_bound_and_not_its_lower():
    assert list(map(bucket_of, (0.01, 0.1, 0.1001, 0.6, 0.61))) == [None, "1-10", "10-20", "50-60", None]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [32, 300])
def test_every_kind_fills_every_bucket_and_resizing_never_grows_it(kind, size):
    for bucket in BUCKETS:
        mask = generate_mask(np.random.default_rng(0), size, bucket, kind)
        assert bucket_of(mask.mean()) == bucket
        assert mask.mean() - 1e-3 < resized_mask(mask, 100).mean() <= mask.mean()


def test_imported_masks_are_bucketed_checked_for_polarity_and_kept_by_augment(dataset, tmp_path):
    for k in range(5):
        save(tmp_path / f"traced/{k}.png", ~box_mask((128, 128), (2 * k, 0, 32, 128)))
    assert "--invert" in cli("masks", dataset, "--from", tmp_path / "traced", status=1)
    output = cli("masks", dataset, "--from", tmp_path / "traced", "--invert", "--per-bucket", 5, "--jobs", 1)
    assert "Read 5 files as: white = intact" in output
    augment(dataset, target=12, size=SIZE, jobs=1)
    assert {item["mask"].float().mean().item() for item in ShardDataset(dataset, buckets=["20-30"])} == {0.25}


@needs_data
@pytest.mark.parametrize(("folder", "invert"), [("nvidia", False), ("qd-imd", True), ("real-damage", False)])
def test_public_masks_import(dataset, folder, invert):
    result = build_masks(dataset, from_dir=DATA / "masks" / folder, invert=invert, per_bucket=3, jobs=1)
    assert not result.failed and min(result.counts.values()) >= 3
    assert folder != "nvidia" or sum(result.counts.values()) == 120
