"""Small datasets of paintings whose losses have a telltale colour."""

from helpers import SIZE, box_mask, save

import muraldata
from muraldata import paint

SIDE = 128
MAGENTA = (255, 0, 255)
GREEN = (0, 255, 0)
LOSS = box_mask((SIDE, SIDE), (20, 30, 28, 40), (70, 10, 3, 100), (90, 80, 25, 25))
SPLIT = "p0,test\np1,val\n"


def collection(folder, colour=MAGENTA, losses=(LOSS, LOSS, LOSS, None)):
    """p0 is for test, p1 for validation, and the others for training."""
    for seed, loss in enumerate(losses):
        image = paint(seed, SIDE, SIDE)[0].copy()
        if loss is not None:
            image[loss] = colour
            save(folder / f"masks/p{seed}.png", loss)
        save(folder / f"raw/p{seed}.png", image)
    (folder / "split.csv").write_text(SPLIT)
    return folder


def build(folder, **options):
    return muraldata.build_lines(folder / "raw", folder / "out", jobs=1, device="cpu", **options)


def make(folder, **options):
    build(folder, damage=folder / "masks", split=folder / "split.csv", group_by="none")
    muraldata.build_masks(folder / "out", per_bucket=10, jobs=1)
    return muraldata.augment(folder / "out", target=40, size=SIZE, jobs=1, **options)


def is_magenta(item):
    red, green, blue = item["image"].int()
    return ((red - green > 120) & (blue - green > 120)).numpy()
