"""Train the bundled DexiNed on real picture-drawing pairs mixed with synthetic paintings.

    python pipelines/train_lines.py PAIRS muraldata/weights/dexined-slim.safetensors

PAIRS holds images/ and lines/, paired by name. Pairs named by --hold-out are scored, not trained on.
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from muraldata.base.devices import autocast, channels_last, fast_dtype, pick_device
from muraldata.base.seeds import rng_for
from muraldata.imaging.noise import fractal_noise
from muraldata.imaging.synthetic import GROUNDS, paint
from muraldata.lines.slim import SlimDexiNed
from muraldata.training.muon import muon_and_adam

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from line_agreement import agreement

CROP_PX, BATCH, RATE = 96, 12, 6e-3
SYNTHETIC_SHARE, BLANK_SHARE = 0.12, 0.03
Pair = tuple[np.ndarray, np.ndarray]


def read_pairs(folder: Path) -> dict[str, Pair]:
    drawings = {path.stem: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (folder / "lines").iterdir()}
    return {
        path.stem: (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), 255 * (drawings[path.stem] < 128).astype(np.uint8))
        for path in sorted((folder / "images").iterdir())
    }


def blank_wall(seed: int) -> Pair:
    rng, shape = rng_for("blank", seed), (256, 256)
    texture = rng.uniform(0, 7) * fractal_noise(rng, shape, (64, 64), rng.uniform(0.5, 1))
    image = GROUNDS[seed % len(GROUNDS)] + texture[..., None] + rng.normal(0, rng.uniform(0, 7), (*shape, 1))
    return image.clip(0, 255).astype(np.uint8), np.zeros(shape, np.uint8)


def crop(rng: np.random.Generator, pair: Pair) -> Pair:
    """The authors' strokes keep their width whatever the subject's size, so the scale varies only a little."""
    height, width = pair[1].shape
    turn = rng.uniform(0, 360) if rng.random() < 0.75 else 90 * rng.integers(4)
    centre = [float(rng.integers(56, side - 56)) + 0.5 for side in (width, height)]
    matrix = cv2.getRotationMatrix2D(centre, float(turn), np.exp(rng.uniform(-0.45, 0.4)) if turn % 90 else 1)
    matrix[:, 2] += (CROP_PX - 1) / 2 - np.array(centre)
    image, lines = (
        cv2.warpAffine(layer, matrix, (CROP_PX, CROP_PX), flags=flags, borderMode=cv2.BORDER_REFLECT)
        for layer, flags in zip(pair, (cv2.INTER_CUBIC, cv2.INTER_LINEAR), strict=True)
    )
    return (cv2.flip(image, 1), cv2.flip(lines, 1)) if rng.random() < 0.5 else (image, lines)


def recolour(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Other pigments, fading, exposure, focus, grain and compression, under which the drawing stays the same."""
    if rng.random() < 0.4:
        image = np.ascontiguousarray(image[..., rng.permutation(3)])
    pixels = (image.astype(np.float32) / 255) ** np.float32(np.exp(rng.uniform(-0.2, 0.2))) * 255
    saturation = rng.uniform(0.4, 1.3)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.uniform(0.88, 1.12, (3, 1))
    mix *= np.exp(rng.uniform(-0.4, 0.2))
    mean = np.array(cv2.mean(pixels)[:3])
    level = mean * rng.uniform(0.6, 1.15) + rng.normal(0, 8, 3)
    pixels = cv2.transform(pixels, np.column_stack([mix, level - mix @ mean]))
    if rng.random() < 0.4:
        soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1))
        pixels = cv2.addWeighted(pixels, (sharpness := rng.uniform(0, 1.8)), soft, 1 - sharpness, 0)
    if rng.random() < 0.5:
        grain = rng.uniform(0, 3) * fractal_noise(rng, (CROP_PX, CROP_PX), (8, 8), 1)
        pixels += (grain + rng.uniform(0, 4) * rng.standard_normal(grain.shape, dtype=np.float32))[..., None]
    image = pixels.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])[1], 1)
    return image


def to_tensor(images: list[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack([cv2.bilateralFilter(i, 5, 25, 25) for i in images])).permute(0, 3, 1, 2).float()


def draw_batch(rng: np.random.Generator, pools: list[list[Pair]]) -> tuple[torch.Tensor, torch.Tensor]:
    shares = [1 - SYNTHETIC_SHARE - BLANK_SHARE, SYNTHETIC_SHARE, BLANK_SHARE]
    crops = [crop(rng, pools[k][rng.integers(len(pools[k]))]) for k in rng.choice(3, BATCH, p=shares)]
    targets = torch.from_numpy(np.stack([lines for _, lines in crops]))[:, None] / 255
    return to_tensor([recolour(rng, image) for image, _ in crops]), targets


def loss_of(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    chance = logits.sigmoid()
    dice = 2 * (chance * targets).sum() / (chance.sum() + targets.sum() + 1)
    return F.binary_cross_entropy_with_logits(logits, targets, pos_weight=logits.new_tensor(1.3)) + 0.5 * (1 - dice)


@torch.no_grad()
def report(network: torch.nn.Module, pairs: dict[str, Pair], device: torch.device) -> str:
    scores = []
    for name, (image, lines) in pairs.items():
        height, width = lines.shape
        padded = F.pad(to_tensor([image]), (0, -width % 8, 0, -height % 8), mode="reflect")
        ours = network.eval()(padded.to(device))[0, 0, :height, :width].cpu().numpy() > 0
        scores.append("{} F {:.3f} Dice {:.3f}".format(name, *agreement(ours, lines > 0)))
    return "; ".join(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--hold-out", nargs="*", default=[])
    parser.add_argument("--steps", type=int, default=3000)
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    torch.manual_seed(0)
    device, pairs = pick_device(None), read_pairs(arguments.pairs)
    held_out = {name: pairs.pop(name) for name in arguments.hold_out}
    paintings = [(image, 255 * lines.astype(np.uint8)) for image, lines in map(paint, range(48))]
    pools = [list(pairs.values()), paintings, [blank_wall(seed) for seed in range(48)]]
    network = channels_last(SlimDexiNed(), device)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    optimisers = muon_and_adam(network, RATE)
    for step in range(1, arguments.steps + 1):
        images, targets = draw_batch(rng_for("lines", step), pools)
        with autocast(fast_dtype(device), device):
            logits = network(images.to(device))
        loss_of(logits.float(), targets.to(device)).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * min(step / 50, 1.02 - step / arguments.steps)
            optimiser.step()
            optimiser.zero_grad()
        average.update_parameters(network)
        if step % 1000 == 0 or step == arguments.steps:
            print(f"step {step}: {report(average.module, held_out, device)}", flush=True)
            save_file({k: v.cpu().contiguous() for k, v in average.module.state_dict().items()}, arguments.weights)


if __name__ == "__main__":
    main()
