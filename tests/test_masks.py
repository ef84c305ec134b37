from collections import Counter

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


def largest_share_of_draws(dataset):
    """Of any one mask, in whatever orientation."""
    pairs = ShardDataset(dataset).pairs
    masks = (pairs.pair(index, epoch).mask for epoch in range(20) for index in range(len(pairs)))
    draws = Counter(min(np.rot90(side, k).tobytes() for side in (mask, mask.T) for k in range(4)) for mask in masks)
    return max(draws.values()) / draws.total()


def test_a_few_imported_masks_are_used_but_make_no_large_share_of_the_draws(dataset, tmp_path):
    for k, rows in enumerate([3, 10, 16]):
        save(tmp_path / f"traced/{k}.png", box_mask((SIZE, SIZE), (0, 0, rows, SIZE)))
    assert "generated ones are added" in cli("masks", dataset, "--from", tmp_path / "traced", "--per-bucket", 20)
    assert largest_share_of_draws(dataset) < 0.025
    assert any(mask[:16].all() and not mask[16:].any() for mask in ShardDataset(dataset).pairs.masks("20-30"))


@needs_data
def test_no_mask_of_real_damage_makes_a_large_share_of_the_draws(dataset):
    build_masks(dataset, from_dir=DATA / "masks/real-damage", per_bucket=20, jobs=1)
    assert largest_share_of_draws(dataset) < 0.025


@needs_data
@pytest.mark.parametrize(("folder", "invert"), [("nvidia", False), ("qd-imd", True), ("real-damage", False)])
def test_public_masks_import(dataset, folder, invert):
    result = build_masks(dataset, from_dir=DATA / "masks" / folder, invert=invert, per_bucket=3, jobs=1)
    assert not result.failed and min(result.counts.values()) >= 3
    assert folder != "nvidia" or sum(result.counts.values()) == 120
