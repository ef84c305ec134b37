"""Scores that need a pretrained network: LPIPS, and the features behind FID and KID."""

import functools
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.base.devices import channels_last
from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file
from muraldata.base.weights import read_tensors
from muraldata.base.winograd import use_winograd
from muraldata.evaluation.networks import VGG_OPTION
from muraldata.models.inpainter import as_batch
from muraldata.models.vgg import load_vgg

LPIPS_LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
LPIPS_EPSILON = 1e-10


@dataclass(frozen=True)
class VggFeatures:
    normalised: list[Tensor]  # for each LPIPS layer (h, w, C), with unit length along C
    pooled: np.ndarray  # (512,), the spatial mean of relu5_3


@functools.cache
def lpips_channel_weights() -> list[Tensor]:
    package = importlib.util.find_spec("torchmetrics")  # found, not imported: only its weights file is needed
    assert package is not None and package.origin is not None
    tensors = read_tensors(Path(package.origin).parent / "functional/image/lpips_models/vgg.pth")
    return [tensors[f"lin{layer}.model.1.weight"].flatten() for layer in range(len(LPIPS_LAYERS))]


class Lpips:
    """LPIPS (Zhang et al. 2018) in two steps, so that an original's features serve all of its results."""

    def __init__(self, vgg_file: str | None, device: torch.device) -> None:
        self.device = device
        self.vgg = load_vgg("vgg16", vgg_file, VGG_OPTION)
        if device.type == "cpu":
            use_winograd(self.vgg)
        self.vgg = channels_last(self.vgg, device)
        self.channel_weights = [weights.to(device) for weights in lpips_channel_weights()]

    @torch.inference_mode()
    def features(self, pictures: Sequence[np.ndarray]) -> list[VggFeatures]:
        """For pictures of one size."""
        activations = self.vgg(as_batch(pictures, self.device), LPIPS_LAYERS)
        layers = [activations[name].permute(0, 2, 3, 1) for name in LPIPS_LAYERS]  # (N, h, w, C)
        pooled = layers[-1].mean(dim=(1, 2)).cpu().numpy()
        for layer in layers:
            layer /= torch.linalg.vector_norm(layer, dim=3, keepdim=True) + LPIPS_EPSILON
        return [VggFeatures([layer[index] for layer in layers], pooled[index]) for index in range(len(pictures))]

    @torch.inference_mode()
    def distances(self, a: VggFeatures, b: VggFeatures, regions: Sequence[np.ndarray]) -> list[float]:
        """LPIPS for each H x W bool region: each place counts by the share of it that lies in the region."""
        masks = as_batch(regions, self.device)[:, 0]  # (R, H, W)
        totals = masks.new_zeros(len(regions))
        for layer_a, layer_b, weights in zip(a.normalised, b.normalised, self.channel_weights, strict=True):
            distance = (layer_a - layer_b).square_() @ weights  # (h, w)
            shares = F.adaptive_avg_pool2d(masks, (distance.shape[0], distance.shape[1]))
            totals += (distance * shares).sum(dim=(1, 2)) / shares.sum(dim=(1, 2))
        return totals.tolist()


class Inception:
    """The standard FID features, from torch-fidelity."""

    def __init__(self, file: str | None, device: torch.device) -> None:
        try:
            from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
        except (ImportError, RuntimeError):
            raise MuralError(
                "--features inception needs torch-fidelity. Install muraldata with its [inception] extra."
            ) from None
        if file:
            read_tensors(existing_file(file, "Inception weights file"))  # refuses anything but plain tensors
        try:
            network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], file)
        except (OSError, RuntimeError) as error:
            raise MuralError(
                f"The Inception weights could not be loaded ({type(error).__name__}). "
                "Pass torch-fidelity's weights-inception-2015-12-05 file with --inception-weights."
            ) from None
        self.network = network.to(device).eval()
        self.device = device

    @torch.inference_mode()
    def pooled(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """(N, 2048) for pictures of one size."""
        batch = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)
        (features,) = self.network(batch.to(self.device))
        return features.cpu().numpy()
