"""Restoring, from one window to very large scans."""

import functools
from pathlib import Path

import cv2
import numpy as np
import pyvips
from measuring import call, command, fresh, row

import muraldata
from muraldata.imaging.layers import write_bits
from muraldata.masks.generate import losses, strokes


def _scan(height: int, width: int) -> np.ndarray:
    return np.tile(muraldata.paint(0, 1000, 1000)[0], (height // 1000, width // 1000, 1))


def _scattered_damage(side: int, share: float) -> np.ndarray:
    """Ragged losses of 20 to 120 px."""
    rng, mask = np.random.default_rng(0), np.zeros((side, side), bool)
    shapes = [losses(rng, size, 0.5) for size in range(20, 121, 2)]
    for shape in shapes:
        shape &= cv2.circle(np.zeros(shape.shape, np.uint8), (len(shape) // 2,) * 2, len(shape) // 2, 1, -1) > 0
    for _ in range(round(share * mask.size / np.mean([shape.sum() for shape in shapes]))):
        shape, (top, left) = shapes[rng.integers(len(shapes))], rng.integers(side - 120, size=2)
        mask[top : top + len(shape), left : left + len(shape)] |= shape
    return mask


def scans(work: Path, device: str) -> None:
    (folder := fresh(work / "scan")).mkdir(parents=True)
    pyvips.Image.new_from_array(_scan(10_000, 15_000)).write_to_file(folder / "scan.tif")
    row("`build-lines`", "one scan of 150 MP", command("build-lines", folder, fresh(work / "out"), "--device", device))
    for side, bits in ((1000, 8), (3000, 8), (10_000, 16)):
        pixels = _scan(side, side) * np.uint16(257) if bits == 16 else _scan(side, side)
        scan = pyvips.Image.new_from_array(pixels, interpretation="rgb16" if bits == 16 else "srgb")
        scan.write_to_file(folder / "scan.tif")
        write_bits(folder / "mask.png", _scattered_damage(side, 0.02))
        files = (folder / "scan.tif", "--mask", folder / "mask.png", "-o", folder / "restored.tif")
        row(
            "`restore`",
            f"{side**2 // 10**6} MP, {bits} bits, 2 % damage",
            command("restore", *files, "--device", device),
        )


def fills(work: Path, device: str) -> None:
    """`Restorer` beside PatchMatch, with no drawing. Each gets the same arrays, and is already loaded."""
    import patchmatch

    restorer = muraldata.Restorer(device=device)
    for side, share in ((256, 0.35), (1000, 0.02)):
        image = _scan(1000, 1000)[:side, :side].copy()
        mask = strokes(np.random.default_rng(0), side, share) if side == 256 else _scattered_damage(side, share)
        baseline = call(functools.partial(patchmatch.inpaint, image, mask, patch_size=3), 1)
        row(
            "`Restorer`",
            f"{side} px, {100 * share:.0f} % damage",
            call(functools.partial(restorer, image, mask)),
            baseline,
        )
