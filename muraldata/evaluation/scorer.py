"""All the scores of a result against its original."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from muraldata.evaluation import metrics
from muraldata.evaluation.networks import Networks
from muraldata.evaluation.perceptual import Inception, Lpips, VggFeatures
from muraldata.evaluation.store import PairScore
from muraldata.lines.extract import extract_lines, load_network


@dataclass(frozen=True)
class Features:
    """One picture as the networks see it."""

    vgg: VggFeatures | None  # for LPIPS
    pooled: np.ndarray  # for FID and KID; empty if those are not computed


@dataclass(frozen=True)
class Truth:
    """What the results of one pair are scored against. Layers are H x W bool."""

    image: np.ndarray
    mask: np.ndarray
    lines: np.ndarray
    valid: np.ndarray  # where False, the pixel counts in no score
    features: Features


def _pixel_scores(result: np.ndarray, truth: Truth) -> dict[str, float]:
    hole = truth.mask & truth.valid
    ssim, ssim_hole = metrics.ssim(result, truth.image, hole, truth.valid)
    return {
        "psnr": metrics.psnr(result, truth.image, truth.valid),
        "ssim": ssim,
        "mse": metrics.mse(result, truth.image, truth.valid),
        "psnr_hole": metrics.psnr(result, truth.image, hole),
        "ssim_hole": ssim_hole,
        "mse_hole": metrics.mse(result, truth.image, hole),
        "colour_bias": metrics.colour_bias(result, truth.image, hole),
        "detail": metrics.detail(result, truth.image, hole),
    }


class Scorer:
    def __init__(self, networks: Networks, device: torch.device) -> None:
        self.line_settings = networks.lines
        self.line_network = load_network(networks.lines, str(device))
        self.lpips = Lpips(str(networks.vgg_file), device) if networks.vgg_file else None
        self.inception = Inception(networks.inception_file, device) if networks.uses_inception else None

    def features(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        """For pictures of one size."""
        if self.lpips is None:
            features = [Features(None, np.empty(0, np.float32)) for _ in pictures]
        else:
            features = [Features(vgg, vgg.pooled) for vgg in self.lpips.features(pictures)]
        if self.inception is None:
            return features
        pooled = self.inception.pooled(pictures)
        return [Features(one.vgg, vector) for one, vector in zip(features, pooled, strict=True)]

    def score(self, results: Sequence[np.ndarray], truths: Sequence[Truth]) -> list[PairScore]:
        """For results of one size."""
        # What a method paints on invalid pixels must not reach the windows and receptive fields around them.
        results = [
            np.where(truth.valid[..., None], result, truth.image) for result, truth in zip(results, truths, strict=True)
        ]
        drawings = extract_lines(results, self.line_settings, self.line_network)
        scores = []
        for result, truth, drawing, features in zip(results, truths, drawings, self.features(results), strict=True):
            hole = truth.mask & truth.valid
            values = _pixel_scores(result, truth)
            values["line_f"] = metrics.line_f_score(drawing, truth.lines, hole)
            if self.lpips and features.vgg and truth.features.vgg:
                distances = self.lpips.distances(features.vgg, truth.features.vgg, [truth.valid, hole])
                values["lpips"], values["lpips_hole"] = distances
            scores.append(PairScore(values, np.stack([features.pooled, truth.features.pooled])))
        return scores
