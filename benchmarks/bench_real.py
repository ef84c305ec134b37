"""The features on real murals, by the command and from Python: python benchmarks/bench_real.py DATA [SUITE]...

DATA has the folders murals, damaged and masks/real-damage, whose sources docs/models.md and docs/finding.md credit.
"""

import argparse
import functools
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from bench_commands import compare_import
from bench_dataset import compare_augment, compare_lines
from bench_editor import time_editor
from bench_evaluate import compare_evaluate
from measuring import HEADER, HERE, call, command, fresh, python, row

import muraldata
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.files import write_image
from muraldata.imaging.folders import list_pictures
from muraldata.imaging.layers import write_bits

WALLS = ("damaged/unmarked/crack-5.jpg", "damaged/unmarked/peel-4.jpg", "murals/large/16504895.webp")
LOSS_TILE_PX = 512
LINES_EVERY = 8  # kornia's loop is timed on this share of the murals
SCORED_EVERY = 3
SAMPLES_A_SOURCE = (48, 192)
DAB_PX = 8


def _real_losses(data: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Masks that were traced from real damage, side by side."""
    files = sorted((data / "masks/real-damage").iterdir())
    tiles = [cv2.resize(muraldata.read_image(file)[..., 0], (LOSS_TILE_PX,) * 2) > 127 for file in files]
    rows, columns = (-(-side // LOSS_TILE_PX) for side in shape[:2])
    grid = [[tiles[(top * columns + left) % len(tiles)] for left in range(columns)] for top in range(rows)]
    return np.block(grid)[: shape[0], : shape[1]].copy()


def _dabs(area: np.ndarray) -> np.ndarray:
    """A few small squares inside the area."""
    inner = np.argwhere(cv2.erode(area.view(np.uint8), np.ones((2 * DAB_PX,) * 2, np.uint8)))
    dabs = np.zeros_like(area)
    for top, left in inner[:: len(inner) // 4]:
        dabs[top : top + DAB_PX // 2, left : left + DAB_PX // 2] = True
    return dabs


def restoring(data: Path, work: Path) -> None:
    import patchmatch

    restorer = muraldata.Restorer()
    scan, mask, result = (work / name for name in ("scan.png", "mask.png", "result.png"))
    for wall in WALLS:
        image = muraldata.read_image(data / wall)
        holes = _real_losses(data, image.shape)
        write_image(scan, image)
        write_bits(mask, holes)
        size = f"{holes.size / 1e6:.1f} MP, {100 * holes.mean():.0f} % damage"
        ours = command("restore", scan, "--mask", mask, "-o", result)
        row("`restore`", size, ours, python(HERE / "plain_restore.py", scan, mask, work / "plain.png"))
        baseline = call(functools.partial(patchmatch.inpaint, image, holes, patch_size=3), 0)
        row("`Restorer`", size, call(functools.partial(restorer, image, holes), 1), baseline)

        damaged, intact = _dabs(holes), _dabs(~holes)
        hints = damaged[..., None] * np.uint8([160, 60, 40, 255])
        row("`Restorer` with hints", size, call(functools.partial(restorer, image, holes, hints=hints), 0))
        row("`draft_lines`", size, call(functools.partial(restorer.draft_lines, image, holes), 0))
        row("`find_damage`", size, call(functools.partial(muraldata.find_damage, image, damaged, intact), 1))


def _some_of(folder: Path, every: int, work: Path) -> tuple[Path, str]:
    """A folder with copies of some of the pictures, and how to name that input."""
    (raw := fresh(work / "raw")).mkdir()
    files = list_pictures(folder)[::every]
    for number, file in enumerate(files):
        shutil.copy(folder / file, raw / f"{number}{Path(file).suffix}")
    return raw, f"{len(files)} murals"


def lines(data: Path, work: Path) -> None:
    compare_lines(*_some_of(data / "murals", LINES_EVERY, work), work, "cpu")


def published(data: Path, work: Path) -> None:
    compare_import(*_some_of(data / "murals", 1, work), work, "cpu")


def evaluate(data: Path, work: Path) -> None:
    raw, _ = _some_of(data / "murals/muraldh", SCORED_EVERY, work)
    compare_evaluate(raw, work, "cpu")


def editor(data: Path, work: Path) -> None:
    time_editor(muraldata.read_image(data / WALLS[-1]), work, "cpu")


def dataset(data: Path, work: Path) -> None:
    out = fresh(work / "out")
    row("`build-lines`", f"{len(list_pictures(data / 'murals'))} murals", command("build-lines", data / "murals", out))
    for each in reversed(SAMPLES_A_SOURCE):
        compare_augment(out, work, each, size=256)
    size = f"{Manifest.load(out).sample_counts()['train']:,} samples"
    row("`verify`", size, command("verify", out))
    row("`report`", size, command("report", out))
    row("`export --only test`", size, command("export", out, "--only", "test", "--to", fresh(work / "export")))


SUITES = {suite.__name__: suite for suite in (restoring, editor, lines, published, dataset, evaluate)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*", help=f"Any of {', '.join(SUITES)}. Default: all.")
    arguments = parser.parse_args()
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        for suite in arguments.suites or SUITES:
            SUITES[suite](arguments.data, Path(temporary))
