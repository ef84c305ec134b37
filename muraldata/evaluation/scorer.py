"""All the scores of a result against its original."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file, stamp_of
from muraldata.base.seeds import key_of
from muraldata.base.weights import hub_file
from muraldata.evaluation import metrics
from muraldata.evaluation.perceptual import VGG_OPTION, Inception, Lpips, VggFeatures
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.store import PairScore
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings

FEATURE_NAMES = {"vgg16": "VGG-16 relu5_3", "inception": "Inception v3"}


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
    """Finds its weight files at once, and loads them only when there is something to score."""

    def __init__(self, settings: EvaluateSettings, line_settings: LineSettings, device: torch.device) -> None:
        self.settings = settings
        self.line_settings = dataclasses.replace(line_settings, weights=settings.weights or line_settings.weights)
        self.device = device
        self.vgg_file: Path | None = None
        self.not_computed: dict[str, str] = {}  # score: cause
        if settings.features == "none":
            self._leave_out_vgg("--features is none.")
        elif settings.perceptual_weights:
            self.vgg_file = existing_file(settings.perceptual_weights, "weights file")
        else:
            try:
                self.vgg_file = hub_file("vgg16", VGG_OPTION)
            except MuralError as error:
                self._leave_out_vgg(str(error))

    def _leave_out_vgg(self, cause: str) -> None:
        scores = ["LPIPS"] if self.settings.features == "inception" else ["LPIPS", "FID", "KID"]
        self.not_computed = dict.fromkeys(scores, cause)

    @property
    def feature_network(self) -> str | None:
        return None if "FID" in self.not_computed else FEATURE_NAMES[self.settings.features]

    @functools.cached_property
    def key(self) -> str:
        """Changes whenever the same result could get other scores."""
        files = [self.vgg_file, self.settings.inception_weights]
        stamps = [stamp_of(Path(file)) if file else None for file in files]
        return key_of(self.line_settings.drawing_key(), self.feature_network, stamps)

    def load(self) -> None:
        self.line_network = load_network(self.line_settings, str(self.device))
        self.lpips = Lpips(str(self.vgg_file), self.device) if self.vgg_file else None
        self.inception = None
        if self.settings.features == "inception":
            self.inception = Inception(self.settings.inception_weights, self.device)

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
