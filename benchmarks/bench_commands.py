"""Every command, from a small dataset to ten times the paper's."""

from pathlib import Path

import numpy as np
from measuring import call, command, fresh, paintings, row

from muraldata.base.files import write_bytes
from muraldata.dataset.sources.duplicates import update_groups
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.files import read_image, write_image
from muraldata.imaging.layers import write_bits
from muraldata.masks.generate import generate_mask


def _regroup(out: Path) -> None:
    manifest = Manifest.load(out)
    del manifest.keys["groups"]
    update_groups(manifest, "content", None)


def _dataset(work: Path, device: str, sources: int, side: int, target: int, size: int) -> Path:
    raw, out = paintings(work, sources, side), fresh(work / "out")
    pictures, samples = f"{sources:,} pictures of {side} px", f"{target:,} samples of {size} px"
    build, augment = ("build-lines", raw, out, "--device", device), ("augment", out, "--target", target, "--size", size)
    row("`build-lines`", pictures, command(*build))
    row("its duplicate search", pictures, call(lambda: _regroup(out), 0))
    row("its rerun", pictures, command(*build))
    row("`augment`", samples, command(*augment))
    row("its rerun", samples, command(*augment))
    row("`verify`", samples, command("verify", out))
    row("`report`", samples, command("report", out))
    row("`export --only test`", pictures, command("export", out, "--only", "test", "--to", fresh(work / "export")))
    train = ("train", "--shards", out, "--model", "lite", "--steps", 20, "--perceptual", "none", "--device", device)
    row("`train --model lite --steps 20`", samples, command(*train))
    return out


def small(work: Path, device: str) -> None:
    row("`--help`", "", command("--help"))
    out = _dataset(work, device, 24, 720, 1008, 256)
    row("`masks`", "1,500 masks of 256 px", command("masks", out, "--seed", 1))
    row("`export`", "1,008 samples of 256 px", command("export", out, "--to", fresh(work / "export")))
    (work / "run.toml").write_text("[build-lines]\n[augment]\ntarget = 1008\n")
    raw = paintings(work, 24, 720)
    row("`run`, all done", "24 pictures", command("run", work / "run.toml", "--raw", raw, "--dataset", out))
    row("`demo`", "", command("demo", fresh(work / "demo"), "--device", device))


def paper(work: Path, device: str) -> None:
    _dataset(work, device, 1714, 720, 75_072, 256)


def _as_published(raw: Path, built: Path, folder: Path) -> Path:
    """The layout of DhMurals1714: JPEG drawings, and masks of 512 px for the held-out pictures."""
    manifest = Manifest.load(built)
    for number, (name, source) in enumerate(manifest.sources.items()):
        part = folder / source.split
        write_bytes(part / "images" / source.file, (raw / source.file).read_bytes())
        write_image(part / "edges" / f"{name}.jpg", read_image(manifest.path("lines", name)))
        if source.split != "train":
            mask = generate_mask(np.random.default_rng(number), 512, "20-30", "strokes")
            write_bits(part / "masks" / f"{name}.png", mask)
    return folder


def compare_import(raw: Path, pictures: str, work: Path, device: str) -> None:
    """The baseline is build-lines on the same pictures."""
    built = fresh(work / "out")
    building = command("build-lines", raw, built, "--device", device)
    importing = ("import", _as_published(raw, built, fresh(work / "published")), fresh(work / "imported"))
    row("`import`", pictures, command(*importing), building)
    row("its rerun", pictures, command(*importing))


def published(work: Path, device: str) -> None:
    compare_import(paintings(work, 300, 720), "300 pictures of 720 px", work, device)


def tenfold(work: Path, device: str) -> None:
    """Ten times the paper's counts would need 160 GB at full size, so both sizes use small pictures."""
    for times in (1, 10):
        _dataset(work, device, 1714 * times, 128, 75_072 * times, 32)
