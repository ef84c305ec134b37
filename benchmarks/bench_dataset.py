"""Making and reading datasets, beside the plain ways to do so."""

from pathlib import Path

import cv2
import numpy as np
import torch
from measuring import HERE, call, command, fresh, paintings, python, row

import muraldata
from muraldata.base.devices import torch_threads
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.layers import write_bits
from muraldata.masks.generate import generate_mask


def compare_lines(raw: Path, size: str, work: Path, device: str) -> None:
    from kornia.models.dexined import DexiNed

    out, weights = work / "out", work / "dexined.pth"
    torch.save(DexiNed(pretrained=False).state_dict(), weights)  # the time does not depend on their values
    plain = python(HERE / "plain_lines.py", raw, fresh(out), weights, device)
    row("`build-lines`", size, command("build-lines", raw, fresh(out), "--device", device), plain)
    published = command("build-lines", raw, fresh(out), "--device", device, "--weights", weights)
    row("`build-lines`, published network", size, published, plain)


def lines(work: Path, device: str) -> None:
    number = 40 if device == "cpu" else 2000
    compare_lines(paintings(work, number, 512), f"{number:,} pictures of 512 px", work, device)


def compare_augment(out: Path, work: Path, each: int, size: int) -> None:
    manifest = Manifest.load(out)
    names = [name for name in manifest.names_in("train") if manifest.sources[name].shorter_side >= size]
    plain = python(HERE / "plain_augment.py", out, fresh(work / "plain"), each, size, *names)
    fresh(work / "plain")
    fresh(out / "shards")
    ours = command("augment", out, "--target", each * len(names), "--size", size)
    row(f"`augment --size {size}`", f"{each * len(names):,} samples", ours, plain)


def augment(work: Path, device: str) -> None:
    out = fresh(work / "out")
    muraldata.build_lines(paintings(work, 200, 720), out, device=device)
    for size in (512, 256):
        compare_augment(out, work, each=48, size=size)


def _damage_masks(raw: Path, folder: Path) -> Path:
    """A mask for every picture, with flakes and losses all over it, so that nearly every sample has some damage."""
    for number, path in enumerate(sorted(raw.iterdir())):
        kind = ("flaking", "losses", "cracks")[number % 3]
        write_bits(folder / f"{path.stem}.png", generate_mask(np.random.default_rng(number), 720, "10-20", kind))
    return folder


def damage(work: Path, device: str) -> None:
    """The baseline is the same command on the same pictures without masks."""
    raw = paintings(work, 200, 720)
    costs = []
    for masks in (_damage_masks(raw, fresh(work / "damage")), None):
        out = fresh(work / "out")
        muraldata.build_lines(raw, out, damage=masks, device=device)
        target = 48 * len(Manifest.load(out).names_in("train"))
        costs.append(command("augment", out, "--target", target))
    row("`augment`, every source with a damage mask", f"{target:,} samples", *costs)


def loader(work: Path, device: str) -> None:
    out, number = fresh(work / "out"), 1000
    muraldata.build_lines(paintings(work, 24, 720), out, device=device)
    muraldata.augment(out, target=number)
    muraldata.export(out, to=fresh(work / "export"), only="train")
    samples, order = muraldata.ShardDataset(out), np.random.default_rng(0).permutation(number).tolist()
    folders = ("images", "lines", "edges", "masks")
    files = list(
        zip(*((work / f"export/train_{name}.flist").read_text().splitlines() for name in folders), strict=True)
    )

    def from_png(index: int) -> list[torch.Tensor]:
        image = torch.from_numpy(cv2.imread(files[index][0], cv2.IMREAD_COLOR_RGB)).permute(2, 0, 1).contiguous()
        return [image, *(torch.from_numpy(cv2.imread(file, cv2.IMREAD_GRAYSCALE) > 127) for file in files[index][1:])]

    with torch_threads(1):
        ours, plain = (call(lambda get=get: all(map(len, map(get, order)))) for get in (samples.__getitem__, from_png))
    row("`ShardDataset`, shuffled, one core", f"{number:,} samples", ours, plain)
    path = str(min(paintings(work, 24, 720).iterdir()))
    row(
        "`read_image`",
        "a 720 px JPEG",
        call(lambda: muraldata.read_image(path), 21),
        call(lambda: cv2.imread(path), 21),
    )
    row("`paint`", "512 px", call(lambda: muraldata.paint(0)))
