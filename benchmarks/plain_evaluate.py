"""The baseline of evaluate, a plain loop over methods and pairs: plain_evaluate.py DATASET SCORES.json DEVICE

PSNR, SSIM and MSE are torchmetrics'. Its LPIPS needs torchvision, so the same sums are written out here, with its
weights. Each picture goes through VGG once a pair, for both LPIPS and FID. There are no intervals, buckets or KID.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
import torchmetrics
from scipy.linalg import sqrtm
from torch.nn import functional as F
from torchmetrics.functional import mean_squared_error
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from muraldata import Restorer
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.evaluation import metrics
from muraldata.evaluation.perceptual import LPIPS_LAYERS
from muraldata.lines.extract import extract_lines, load_network
from muraldata.models.inpainter import as_batch
from muraldata.models.vgg import load_vgg

dataset, output, device_name = sys.argv[1:]
device = torch.device(device_name)
manifest = Manifest.load(dataset)
pairs = Pairs(manifest, "test")
restorer = Restorer(device=device_name)
line_network = load_network(manifest.line_settings, device_name)
vgg = load_vgg("vgg16", None, "").to(device, memory_format=torch.channels_last)
lpips_file = Path(torchmetrics.__file__).parent / "functional/image/lpips_models/vgg.pth"
lpips_weights = list(torch.load(lpips_file, map_location=device, weights_only=True).values())

METHODS = {
    "Telea": lambda image, pair: cv2.inpaint(image, pair.mask.view(np.uint8), 3, cv2.INPAINT_TELEA),
    "bundled (intact lines)": lambda image, pair: restorer(image, pair.mask, pair.lines),
    "bundled (damaged lines)": lambda image, pair: restorer(image, pair.mask),
    "bundled (no lines)": lambda image, pair: restorer(image, pair.mask, lines_mode="none"),
}


@torch.inference_mode()
def score(result, pair):
    """The scores, and the pooled features of the result and of the original."""
    x = as_batch([result], device)
    y = as_batch([pair.image], device)
    mask = as_batch([pair.mask], device)
    hole = mask.bool().expand_as(x)
    _, similarity = structural_similarity_index_measure(x, y, data_range=1.0, return_full_image=True)
    drawing = extract_lines([result], manifest.line_settings, line_network)[0]
    scores = {
        "psnr": peak_signal_noise_ratio(x, y, data_range=1.0),
        "psnr_hole": peak_signal_noise_ratio(x[hole], y[hole], data_range=1.0),
        "mse": 255**2 * mean_squared_error(x.flatten(), y.flatten()),
        "mse_hole": 255**2 * mean_squared_error(x[hole], y[hole]),
        "ssim": similarity[..., 5:-5, 5:-5].mean(),
        "ssim_hole": similarity[hole].mean(),
        "colour_bias": metrics.colour_bias(result, pair.image, pair.mask),
        "detail": metrics.detail(result, pair.image, pair.mask),
        "line_f": metrics.line_f_score(drawing, pair.lines, pair.mask),
        "lpips": 0.0,
        "lpips_hole": 0.0,
    }
    fake = vgg(x, LPIPS_LAYERS)
    real = vgg(y, LPIPS_LAYERS)
    for layer, weights in zip(LPIPS_LAYERS, lpips_weights, strict=True):
        distance = F.conv2d((F.normalize(fake[layer]) - F.normalize(real[layer])) ** 2, weights)
        share = F.adaptive_avg_pool2d(mask, distance.shape[2:])
        scores["lpips"] += distance.mean()
        scores["lpips_hole"] += (distance * share).sum() / share.sum()
    pooled = [layers[LPIPS_LAYERS[-1]].mean(dim=(0, 2, 3)).double().cpu().numpy() for layers in (fake, real)]
    return {name: float(value) for name, value in scores.items()}, pooled


def fid(fake, real):
    a = np.cov(fake.T)
    b = np.cov(real.T)
    shift = fake.mean(axis=0) - real.mean(axis=0)
    return float(shift @ shift + np.trace(a + b - 2 * sqrtm(a @ b).real))


table = {}
for name, method in METHODS.items():
    columns = defaultdict(list)
    features = []
    for index in range(len(pairs)):
        pair = pairs.pair(index)
        damaged = np.where(pair.mask[..., None], np.uint8(255), pair.image)
        result = np.where(pair.mask[..., None], method(damaged, pair), pair.image)
        scores, pooled = score(result, pair)
        features.append(pooled)
        for metric, value in scores.items():
            columns[metric].append(value)
    table[name] = {metric: float(np.nanmean(values)) for metric, values in columns.items()}
    table[name]["fid"] = fid(*np.stack(features, axis=1))
Path(output).write_text(json.dumps(table))
