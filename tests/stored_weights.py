"""Weights and inputs that are the same in every release, since real checkpoints are too large to store."""

import hashlib
import math

import numpy as np
import torch

# These keep the outputs from dying out or being clamped. Only MuralNet has normalisation.
GAINS = {"lite": 0.8, "muralnet": 0.2, "scanet": 2.15}


def seeded(name, shape):
    """Uniform in -1 to 1. A hash gives the numbers, as libraries may change their generators."""
    raw = np.frombuffer(hashlib.shake_128(name.encode()).digest(math.prod(shape)), np.int8)
    return torch.tensor((raw + 0.5) / 128, dtype=torch.float32).reshape(shape)


def seeded_weights(shapes, model):
    weights = {}
    for name, shape in shapes.items():
        if name.endswith("fine_is_trained"):
            weights[name] = torch.tensor(True)
        elif len(shape) > 1:
            weights[name] = seeded(name, shape) * GAINS[model] * math.sqrt(3 / math.prod(shape[1:]))
        else:
            weights[name] = seeded(name, shape) * (0.05 if name.endswith("bias") else 1)
    return weights


def seeded_output(model):
    """Some of the pixels with which `model` fills a hole."""
    image = torch.nn.functional.interpolate(seeded("image", (1, 3, 7, 9)), (45, 59), mode="bilinear") / 2 + 0.5
    mask = torch.zeros(1, 1, 45, 59)
    mask[..., 4:24, 5:25] = 1
    guide = (seeded("guide", (1, 1, 45, 59)) > 0.9).float()
    with torch.no_grad():
        return model(image, mask, guide)[..., 5:24:4, 6:25:4].flatten()
