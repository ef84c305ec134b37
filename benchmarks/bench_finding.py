"""How well damage is found from a few dabs. Print the table in docs/finding.md: python benchmarks/bench_finding.py DATA

A simulated user dabs the middle of the largest loss, then of the largest intact area, then ten times the middle of
the largest connected error that is left. A dab is a disc with a radius of 1.5 % of the picture's longer side (8 px at
512 px), or less where that would cross the true rim.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from measuring import call, row

import muraldata
from muraldata.base.seeds import rng_for

DABS = 12
DAB_RADIUS_SHARE = 0.015
REPORTED_DABS = (2, 6, 12)
TOLERANCES_PER_LAB_UNIT = 2
HELD_OUT_MASKS = slice(6, 14)  # the method was tuned on earlier masks, on murals/mogao, and on the frescoes
PLASTERED_SIDE_PX = 512
PLASTER_COLOURS = [(222, 214, 198), (188, 164, 132), (150, 122, 96), (200, 196, 190)]  # lime, clay, mud and filler

Finder = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
Case = tuple[np.ndarray, np.ndarray]  # a picture and its true damage


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found & truth).sum() / (found | truth).sum())


def _depth(area: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outside of the area, or of the picture."""
    return cv2.distanceTransform(np.pad(area, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]


def _largest_part(area: np.ndarray) -> np.ndarray:
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(area.view(np.uint8))
    if count == 1:
        return area
    return labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()


def dab_on(error: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A disc on the innermost pixel of the error, inside what is allowed."""
    y, x = np.unravel_index(_depth(error).argmax(), error.shape)
    radius = min(DAB_RADIUS_SHARE * max(error.shape), _depth(allowed)[y, x] - 1)
    disc = cv2.circle(np.zeros(error.shape, np.uint8), (int(x), int(y)), round(radius), 1, cv2.FILLED)
    return disc.view(bool) & allowed


def proposals(find: Finder, image: np.ndarray, truth: np.ndarray) -> Iterator[np.ndarray]:
    """What is found after 2, 3, ... `DABS` dabs."""
    damaged = dab_on(_largest_part(truth), truth)
    intact = dab_on(_largest_part(~truth), ~truth)
    for _ in range(2, DABS + 1):
        found = find(image, damaged, intact)
        yield found
        missed = _largest_part(truth & ~found)
        false = _largest_part(found & ~truth)
        if missed.sum() > false.sum():
            damaged = damaged | dab_on(missed, truth)
        elif false.any():
            intact = intact | dab_on(false, ~truth)


def frescoes(data: Path) -> Iterator[Case]:
    """Real damage. Each photograph is followed, by name, by its mask, in which holes are black."""
    files = sorted((data / "damaged/frescoes").iterdir())
    for photograph, mask in zip(files[::2], files[1::2], strict=True):
        yield muraldata.read_image(photograph), muraldata.read_image(mask)[..., 1] < 128


def _plaster(number: int) -> np.ndarray:
    """A plaster surface with stains, grain and noise."""
    rng = rng_for("plaster", number)
    size = (PLASTERED_SIDE_PX, PLASTERED_SIDE_PX)
    surface = np.full((*size, 3), PLASTER_COLOURS[number % len(PLASTER_COLOURS)], np.float32)
    for cells, strength in ((6, 8), (64, 4), (PLASTERED_SIDE_PX, 4)):
        noise = rng.normal(size=(cells, cells, 1)) + 0.25 * rng.normal(size=(cells, cells, 3))
        surface += strength * cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    return surface


def plastered(murals: list[Path], masks: list[Path]) -> Iterator[Case]:
    """Real shapes of damage, painted as plaster on murals, with rims as soft as a lens makes them."""
    size = (PLASTERED_SIDE_PX, PLASTERED_SIDE_PX)
    for number, (mural, mask) in enumerate(zip(murals, masks, strict=False)):
        image = cv2.resize(muraldata.read_image(mural), size, interpolation=cv2.INTER_AREA)
        truth = cv2.resize(muraldata.read_image(mask)[..., 1], size, interpolation=cv2.INTER_AREA) > 127
        opacity = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), 0.6)[..., None]
        yield np.clip(image + opacity * (_plaster(number) - image), 0, 255).astype(np.uint8), truth


def best_colour_range(truth: np.ndarray) -> Finder:
    """A paint program's colour range around the damage dabs, with the tolerance that the truth shows to be best."""

    def find(image: np.ndarray, damaged: np.ndarray, intact: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab)
        count, dabs = cv2.connectedComponents(damaged.view(np.uint8))
        differences = (lab - lab[dabs == dab].mean(axis=0) for dab in range(1, count))
        squared = np.min([np.einsum("hwc,hwc->hw", each, each) for each in differences], axis=0)
        tolerance = (TOLERANCES_PER_LAB_UNIT * np.sqrt(squared)).astype(int)
        hits = np.bincount(tolerance[truth], minlength=tolerance.max() + 1).cumsum()
        false = np.bincount(tolerance[~truth], minlength=tolerance.max() + 1).cumsum()
        best = np.argmax(hits / (truth.sum() + false))
        return ((tolerance <= best) | damaged) & ~intact

    return find


def _ious(find: Finder, image: np.ndarray, truth: np.ndarray) -> list[float]:
    return [iou(found, truth) for found in proposals(find, image, truth)]


def _baseline_ious(image: np.ndarray, truth: np.ndarray) -> list[float]:
    """More dabs can spoil a colour range, so it is credited with its best result so far."""
    return list(itertools.accumulate(_ious(best_colour_range(truth), image, truth), max))


def accuracy(data: Path) -> None:
    murals = sorted(path for path in (data / "murals/muralverse").rglob("*") if path.is_file())
    sets = {"damaged/frescoes": frescoes(data)}
    for first, masks in enumerate(("masks/real-damage", "masks/cracks")):
        sets[f"{masks} as plaster"] = plastered(
            murals[3 * first :: 7], sorted((data / masks).iterdir())[HELD_OUT_MASKS]
        )
    print("| Pictures | Method | 2 dabs | 6 dabs | 12 dabs | Each picture, 12 dabs |\n|---|---|---|---|---|---|")
    for name, pictures in sets.items():
        cases = list(pictures)
        methods = {
            "`find_damage`": [_ious(muraldata.find_damage, image, truth) for image, truth in cases],
            "best colour range": [_baseline_ious(image, truth) for image, truth in cases],
        }
        for method, ious in methods.items():
            means = " | ".join(f"{np.mean(ious, axis=0)[dabs - 2]:.3f}" for dabs in REPORTED_DABS)
            each = ", ".join(f"{picture[-1]:.2f}" for picture in ious)
            print(f"| {name} | {method} | {means} | {each} |", flush=True)


def _time_proposals(side: int) -> None:
    image = np.tile(muraldata.paint(0, 1000, 1000)[0], (side // 1000, side // 1000, 1))
    damaged = np.zeros((side, side), np.uint8)
    intact = np.zeros((side, side), np.uint8)
    places = rng_for("dabs").permutation(list(itertools.product(range(side // 10, side, side // 5), repeat=2)))
    for dabs, place in zip(itertools.cycle((damaged, intact)), places[:DABS].tolist()):
        cv2.circle(dabs, place, round(DAB_RADIUS_SHARE * side), 1, cv2.FILLED)

    def propose(**part: object) -> None:
        muraldata.DamageDetector().learn(image, damaged, intact).find(image, damaged, intact, **part)

    what = f"Learn from {DABS} dabs and propose damage"
    size = f"{side**2 // 10**6} MP"
    row(what, f"{size}, all of it shown at 1 MP", call(lambda: propose(reduction=side // 1000)))
    if side > 1000:
        row(what, f"{size}, 1 MP of it at full size", call(lambda: propose(region=np.s_[4000:5000, 4000:5000])))


def finding(work: Path, device: str) -> None:
    """The suite for run.py: the wait after a dab."""
    _time_proposals(1000)
    _time_proposals(10_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with damaged/frescoes, murals/muralverse and masks.")
    accuracy(parser.parse_args().data)
