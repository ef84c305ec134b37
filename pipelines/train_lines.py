"""Train the bundled DexiNed on real picture-drawing pairs mixed with synthetic paintings.

    python pipelines/train_lines.py PAIRS muraldata/weights/dexined-slim.safetensors

PAIRS holds images/ and lines/, paired by name. Pairs named by --hold-out are scored, not trained on.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from skimage.morphology import skeletonize
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from muraldata.base.devices import autocast, channels_last, fast_dtype, pick_device
from muraldata.base.seeds import rng_for
from muraldata.evaluation.metrics import line_f_score
from muraldata.imaging.noise import fractal_noise
from muraldata.imaging.synthetic import GROUNDS, paint
from muraldata.lines.settings import LineSettings
from muraldata.lines.slim import SlimDexiNed
from muraldata.models.muon import muon_and_adam

CROP_PX = 96
CENTRE_MARGIN_PX = 56  # the least distance from a crop's centre to the picture's edge
BATCH_SIZE = 12
LEARNING_RATE = 6e-3
WARMUP_STEPS = 50
FINAL_LR_SHARE = 0.02
EMA_DECAY = 0.995
INK_WEIGHT = 1.3  # in the cross-entropy
DICE_WEIGHT = 0.5
SYNTHETIC_SHARE = 0.12
BLANK_SHARE = 0.03
GENERATED_PICTURES = 48  # of each of those two kinds
SAVE_EVERY_STEPS = 1000

Pair = tuple[np.ndarray, np.ndarray]  # H x W x 3 uint8, and H x W uint8 with 255 on lines


def as_ink(lines: np.ndarray) -> np.ndarray:
    return 255 * lines.astype(np.uint8)


def read_pairs(folder: Path) -> dict[str, Pair]:
    drawings = {path.stem: cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (folder / "lines").iterdir()}
    return {
        path.stem: (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), as_ink(drawings[path.stem] < 128))
        for path in sorted((folder / "images").iterdir())
    }


def synthetic_painting(seed: int) -> Pair:
    image, lines = paint(seed)
    return image, as_ink(lines)


def blank_wall(seed: int) -> Pair:
    rng = rng_for("blank", seed)
    shape = (256, 256)
    texture = rng.uniform(0, 7) * fractal_noise(rng, shape, (64, 64), rng.uniform(0.5, 1))
    grain = rng.normal(0, rng.uniform(0, 7), (*shape, 1))
    image = GROUNDS[seed % len(GROUNDS)] + texture[..., None] + grain
    return image.clip(0, 255).astype(np.uint8), np.zeros(shape, np.uint8)


def random_crop(rng: np.random.Generator, pair: Pair) -> Pair:
    """The authors' strokes keep their width whatever the subject's size, so the scale varies only a little."""
    image, lines = pair
    height, width = lines.shape
    angle = rng.uniform(0, 360) if rng.random() < 0.75 else 90 * rng.integers(4)
    centre = [float(rng.integers(CENTRE_MARGIN_PX, side - CENTRE_MARGIN_PX)) + 0.5 for side in (width, height)]
    scale = np.exp(rng.uniform(-0.45, 0.4)) if angle % 90 else 1  # a quarter turn keeps the pixels as they are
    matrix = cv2.getRotationMatrix2D(centre, float(angle), scale)
    matrix[:, 2] += (CROP_PX - 1) / 2 - np.array(centre)
    size = (CROP_PX, CROP_PX)
    image = cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    lines = cv2.warpAffine(lines, matrix, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.5:
        return cv2.flip(image, 1), cv2.flip(lines, 1)
    return image, lines


def jitter_colour(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Other pigments, fading and exposure. The result is float32 in about 0-255."""
    if rng.random() < 0.4:
        image = np.ascontiguousarray(image[..., rng.permutation(3)])
    gamma = np.float32(np.exp(rng.uniform(-0.2, 0.2)))
    pixels = (image.astype(np.float32) / 255) ** gamma * 255
    saturation = rng.uniform(0.4, 1.3)
    channel_gains = rng.uniform(0.88, 1.12, (3, 1))
    contrast = np.exp(rng.uniform(-0.4, 0.2))
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * channel_gains * contrast
    mean = np.array(cv2.mean(pixels)[:3])
    new_mean = mean * rng.uniform(0.6, 1.15) + rng.normal(0, 8, 3)
    return cv2.transform(pixels, np.column_stack([mix, new_mean - mix @ mean]))


def degrade(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Other focus, grain and compression. The result is uint8."""
    if rng.random() < 0.4:
        blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1))
        sharpness = rng.uniform(0, 1.8)
        pixels = cv2.addWeighted(pixels, sharpness, blurred, 1 - sharpness, 0)
    if rng.random() < 0.5:
        grain = rng.uniform(0, 3) * fractal_noise(rng, (CROP_PX, CROP_PX), (8, 8), 1)
        noise = rng.uniform(0, 4) * rng.standard_normal(grain.shape, dtype=np.float32)
        pixels += (grain + noise)[..., None]
    image = pixels.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return image


def as_input(images: list[np.ndarray]) -> Tensor:
    """(N, 3, H, W) in 0-255, smoothed as `build-lines` does by default."""
    sigma = LineSettings.filter_sigma
    smoothed = [cv2.bilateralFilter(image, LineSettings.filter_diameter, sigma, sigma) for image in images]
    return torch.from_numpy(np.stack(smoothed)).permute(0, 3, 1, 2).float()


def random_batch(rng: np.random.Generator, pools: list[list[Pair]]) -> tuple[Tensor, Tensor]:
    """From the real, the synthetic and the blank pairs."""
    shares = [1 - SYNTHETIC_SHARE - BLANK_SHARE, SYNTHETIC_SHARE, BLANK_SHARE]
    crops = []
    for kind in rng.choice(len(pools), BATCH_SIZE, p=shares):
        pool = pools[kind]
        crops.append(random_crop(rng, pool[rng.integers(len(pool))]))
    images = [degrade(rng, jitter_colour(rng, image)) for image, _ in crops]
    targets = torch.from_numpy(np.stack([lines for _, lines in crops]))[:, None] / 255  # (N, 1, H, W)
    return as_input(images), targets


def dice(found: Tensor, wanted: Tensor) -> Tensor:
    return 2 * (found * wanted).sum() / (found.sum() + wanted.sum() + 1)


def line_loss(logits: Tensor, targets: Tensor) -> Tensor:
    cross_entropy = F.binary_cross_entropy_with_logits(logits, targets, pos_weight=logits.new_tensor(INK_WEIGHT))
    return cross_entropy + DICE_WEIGHT * (1 - dice(logits.sigmoid(), targets))


def lr_schedule(step: int, steps: int) -> float:
    """A short warm-up, then a linear decay."""
    return LEARNING_RATE * min(step / WARMUP_STEPS, 1 + FINAL_LR_SHARE - step / steps)


@torch.no_grad()
def validate(network: torch.nn.Module, pairs: dict[str, Pair], device: torch.device) -> str:
    """The F-score of the skeletons, which does not depend on the width of the pen, and Dice of the ink."""
    scores = []
    for name, (image, lines) in pairs.items():
        height, width = lines.shape
        padded = F.pad(as_input([image]), (0, -width % 8, 0, -height % 8), mode="reflect")
        found = network.eval()(padded.to(device))[0, 0, :height, :width].cpu() > 0
        wanted = torch.from_numpy(lines > 0)
        f_score = line_f_score(skeletonize(found.numpy()), skeletonize(wanted.numpy()))
        scores.append(f"{name} F {f_score:.3f} Dice {dice(found, wanted):.3f}")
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
    device = pick_device(None)
    pairs = read_pairs(arguments.pairs)
    held_out = {name: pairs.pop(name) for name in arguments.hold_out}
    pools = [
        list(pairs.values()),
        [synthetic_painting(seed) for seed in range(GENERATED_PICTURES)],
        [blank_wall(seed) for seed in range(GENERATED_PICTURES)],
    ]
    network = channels_last(SlimDexiNed(), device)
    ema = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(EMA_DECAY), use_buffers=True)
    optimisers = muon_and_adam(network, LEARNING_RATE)
    for step in range(1, arguments.steps + 1):
        images, targets = random_batch(rng_for("lines", step), pools)
        with autocast(fast_dtype(device), device):
            logits = network(images.to(device))
        line_loss(logits.float(), targets.to(device)).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = lr_schedule(step, arguments.steps)
            optimiser.step()
            optimiser.zero_grad()
        ema.update_parameters(network)
        if step % SAVE_EVERY_STEPS == 0 or step == arguments.steps:
            print(f"step {step}: {validate(ema.module, held_out, device)}", flush=True)
            weights = {name: tensor.cpu().contiguous() for name, tensor in ema.module.state_dict().items()}
            save_file(weights, arguments.weights)


if __name__ == "__main__":
    main()
