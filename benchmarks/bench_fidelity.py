"""Can each paper's model learn at all? Fit eight small crops through both stages, and compare with Telea's fill.

    python benchmarks/bench_fidelity.py MURALS [MODEL]...

The real trainer trains and validates on the same eight pairs. This tests the networks, losses and stages, and says
nothing of unseen murals. It exits with 1 if a model misses the goal.
"""

import argparse
import csv
import logging
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import muraldata
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation.metrics import psnr
from muraldata.training.settings import TrainSettings
from muraldata.training.train import train_on

CROPS = 8
SIDE_PX = 32
PICTURES = 12
BUCKETS = ("20-30", "30-40")
TELEA_RADIUS_PX = 3
GOAL_DB = 5
OPTIONS = {
    "muralnet": {"steps": 600, "batch_size": 4, "learning_rate": 3e-4, "discriminator_rate": 3e-5},
    "scanet": {"steps": 700, "batch_size": 4, "learning_rate": 3e-4},
}


class FixedPairs(Pairs):
    """Eight training crops, each with the same mask in every epoch."""

    def __len__(self) -> int:
        return CROPS

    def pair(self, index: int, epoch: int = 0) -> Pair:
        return super().pair(index, epoch=0)


def eight_pairs(murals: Path, work: Path) -> FixedPairs:
    (work / "raw").mkdir(exist_ok=True)
    for path in sorted(murals.iterdir())[:PICTURES]:
        shutil.copy(path, work / "raw")
    muraldata.build_lines(work / "raw", work / "out", jobs=1)
    muraldata.build_masks(work / "out", per_bucket=20, jobs=1)
    muraldata.augment(work / "out", target=CROPS, size=SIDE_PX, jobs=1)
    return FixedPairs(Manifest.load(work / "out"), "train", BUCKETS)


def telea_psnr(pair: Pair) -> float:
    damaged = np.where(pair.mask[..., None], 0, pair.image)
    filled = cv2.inpaint(damaged, pair.mask.astype(np.uint8), TELEA_RADIUS_PX, cv2.INPAINT_TELEA)
    return psnr(filled, pair.image)


def psnr_after_each_stage(model: str, pairs: FixedPairs, perceptual: str, device: str) -> list[float]:
    settings = TrainSettings(model=model, perceptual=perceptual, rough_lines=False, device=device, **OPTIONS[model])
    run = train_on(pairs, pairs, settings).run
    with (run / "log.csv").open() as file:
        last_of_stage = {row["stage"]: float(row["value"]) for row in csv.DictReader(file) if row["name"] == "val_psnr"}
    return list(last_of_stage.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("murals", type=Path, help="A folder of photographs, of which the first twelve are used.")
    parser.add_argument("models", nargs="*", default=list(OPTIONS))
    parser.add_argument("--perceptual", default="none")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--work", type=Path, help="A folder in which the dataset and the runs are kept.")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("muraldata").setLevel(logging.INFO)

    all_met = True
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        pairs = eight_pairs(arguments.murals, work)
        telea = np.mean([telea_psnr(pairs.pair(index)) for index in range(CROPS)])
        print("| Model | Telea | After stage 1 | After stage 2 | Gain | Goal met |\n|---|---|---|---|---|---|")
        for model in arguments.models:
            first, second = psnr_after_each_stage(model, pairs, arguments.perceptual, arguments.device)
            met = second >= telea + GOAL_DB and second >= first
            all_met &= met
            print(f"| {model} | {telea:.2f} | {first:.2f} | {second:.2f} | {second - telea:+.2f} | {met} |", flush=True)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
