"""Kills, full disks, two writers, clusters, and finding damage."""

import json
import resource
import shutil
import subprocess
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import COMMAND, SIZE, TARGET, cli, contents, manifest_of, save, splits_of, stop_when

from muraldata import MuralError, ShardDataset, augment, build_lines, verify
from muraldata.base.files import locked


@pytest.fixture(scope="module")
def large(built, tmp_path_factory):
    """What an unbroken run on one core makes."""
    out = shutil.copytree(built, tmp_path_factory.mktemp("large") / "out")
    augment(out, target=4000, size=SIZE, jobs=1)
    return contents(out)


def test_a_killed_build_is_finished_by_the_same_command(raw, built, tmp_path):
    stop_when(lambda: any(tmp_path.glob("lines/p*.png")), "build-lines", raw, tmp_path, "--device", "cpu")
    with pytest.raises(MuralError, match="not finished"):
        augment(tmp_path, target=5)
    build_lines(raw, tmp_path, jobs=2, device="cpu")
    assert contents(tmp_path) == {name: value for name, value in contents(built).items() if "shards/" not in name}
    assert splits_of(tmp_path) == splits_of(built)


@pytest.mark.parametrize(("jobs", "shard"), [(1, 2), (2, 7)])
def test_a_killed_augment_keeps_the_old_samples_and_is_finished_by_the_same_command(dataset, large, jobs, shard):
    words = ("augment", dataset, "--target", 4000, "--size", SIZE, "--jobs", jobs)
    stop_when(lambda: any(dataset.glob(f"shards/train-{shard:05d}-*")), *words)
    assert len(list(ShardDataset(dataset))) == TARGET
    cli(*words)
    assert contents(dataset) == large


def test_a_write_that_fails_as_on_a_full_disk_is_explained_and_can_be_finished(dataset, large):
    words = ["augment", str(dataset), "--target", "4000", "--size", str(SIZE), "--jobs", "1"]
    limit = (1_000_000,) * 2
    failed = subprocess.run(
        COMMAND + words, capture_output=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert failed.returncode == 1 and b"Make room" in failed.stderr and b"Traceback" not in failed.stderr
    cli(*words)
    assert contents(dataset) == large


def test_disk_need_is_checked_before_anything_is_written(built, dataset, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**7))
    assert "needs about 0.05 GB" in cli("augment", dataset, "--target", 4000, "--size", SIZE, status=1)
    assert contents(dataset) == contents(built)


def test_a_second_writer_is_turned_away(dataset):
    with locked(dataset):
        second = subprocess.run([*COMMAND, "augment", dataset, "--target", "5"], capture_output=True)
    assert second.returncode == 1 and b"Another muraldata command" in second.stderr


def test_verify_finds_a_flipped_byte_and_a_missing_shard_and_augment_mends_both(built, dataset):
    assert "is sound" in cli("verify", dataset)
    flipped, missing = (dataset / "shards" / shard["file"] for shard in manifest_of(dataset)["shards"][:2])
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    missing.unlink()
    output = cli("verify", dataset, status=1)
    assert f"{flipped.name}: damaged" in output and f"{missing.name}: missing" in output
    flipped.unlink()
    assert augment(dataset, target=TARGET, size=SIZE, jobs=1).written == 2
    assert contents(dataset) == contents(built)


def test_verify_finds_a_split_overlap(dataset):
    manifest, by_split = manifest_of(dataset), {split: name for name, split in splits_of(dataset).items()}
    manifest["sources"][by_split["test"]]["group"] = by_split["train"]
    (dataset / "manifest.json").write_text(json.dumps(manifest))
    assert list(verify(dataset).values()) == ["split overlap: one painting is in test and train"]


@pytest.mark.parametrize("keep_bytes", [0, 5, 2000])
def test_a_cut_fingerprint_is_made_again(raw, built, dataset, keep_bytes):
    path = min((dataset / ".fingerprints").iterdir())
    path.write_bytes(path.read_bytes()[:keep_bytes])
    cli("build-lines", raw, dataset, "--group-by", "folder", "--jobs", 1)
    assert contents(dataset) == contents(built)


@pytest.mark.parametrize("keep_bytes", [0, 900, None])
def test_a_cut_or_deleted_manifest_is_named_and_restored_with_its_options(raw, built, dataset, keep_bytes):
    path = dataset / "manifest.json"
    path.write_bytes(path.read_bytes()[:keep_bytes])
    if keep_bytes is None:
        path.unlink()
    for command in ("verify", "masks", "augment"):
        assert "To restore it" in cli(command, dataset, status=1)
    assert "spare copy" in cli("build-lines", raw, dataset)
    assert augment(dataset).written == 0
    assert contents(dataset) == contents(built) and splits_of(dataset) == splits_of(built)


def test_without_its_spare_a_manifest_is_made_anew_with_the_splits_and_edited_drawings(raw, dataset, tmp_path):
    (tmp_path / "split.csv").write_text("p00,test\np01,test\np02,val\np03,val")
    build_lines(raw, dataset, split=tmp_path / "split.csv")
    augment(dataset, jobs=1)
    before = splits_of(dataset)
    edited = save(dataset / "lines/p00.png", np.full((160, 160), 255, np.uint8)).read_bytes()
    (dataset / "manifest.json").write_text("")
    shutil.rmtree(dataset / ".spare")
    renamed = shutil.copytree(raw, tmp_path / "raw")
    (renamed / "p00.png").rename(renamed / "first.png")
    before["first"] = before.pop("p00")
    assert "made anew" in cli("build-lines", renamed, dataset, "--jobs", 1)
    assert splits_of(dataset) == before and (dataset / "lines/first.png").read_bytes() == edited


def test_another_programs_manifest_is_never_replaced(raw, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "mine"}')
    assert "not written by muraldata" in cli("build-lines", raw, tmp_path, status=1)
    assert (tmp_path / "manifest.json").read_text() == '{"name": "mine"}'


def test_a_newer_format_is_refused(dataset):
    (dataset / "manifest.json").write_text(json.dumps(manifest_of(dataset) | {"format_version": 99}))
    assert "newer muraldata" in cli("verify", dataset, status=1)


def test_a_dask_cluster_that_loses_a_worker_makes_what_one_core_makes(raw, large, tmp_path):
    import psutil
    from distributed import Client, LocalCluster

    out, killed = tmp_path / "out", []

    def kill_a_worker(process):
        deadline = time.monotonic() + 60
        while not any(out.glob("shards/train-00002-*")) and time.monotonic() < deadline:
            time.sleep(0.002)
        process.kill()
        killed.append(len(list(out.glob("shards/train-*"))))

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(local_directory=tmp_path, **options) as cluster, Client(cluster) as client:
        build_lines(raw, out, scheduler=cluster.scheduler_address, device="cpu")
        cli("masks", out, "--per-bucket", 10, "--jobs", 1)
        worker = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))
        (killer := threading.Thread(target=kill_a_worker, args=[worker])).start()
        augment(out, target=4000, size=SIZE, scheduler=cluster.scheduler_address)
        killer.join()
    assert killed[0] < 16 and contents(out) == large
