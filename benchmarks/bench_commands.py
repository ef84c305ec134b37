"""Every command, from a small dataset to ten times the paper's."""

from pathlib import Path

from measuring import call, command, fresh, paintings, row

from muraldata.dataset.sources.duplicates import update_groups
from muraldata.dataset.storage.manifest import Manifest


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
    row("`evaluate`", "24 pairs, 4 rows", command("evaluate", "--shards", out, "--device", device))
    (work / "run.toml").write_text("[build-lines]\n[augment]\ntarget = 1008\n")
    raw = paintings(work, 24, 720)
    row("`run`, all done", "24 pictures", command("run", work / "run.toml", "--raw", raw, "--dataset", out))
    row("`demo`", "", command("demo", fresh(work / "demo"), "--device", device))


def paper(work: Path, device: str) -> None:
    _dataset(work, device, 1714, 720, 75_072, 256)


def tenfold(work: Path, device: str) -> None:
    """Ten times the paper's counts would need 160 GB at full size, so both sizes use small pictures."""
    for times in (1, 10):
        _dataset(work, device, 1714 * times, 128, 75_072 * times, 32)
