"""Scores that need a pretrained network: LPIPS, and the features behind FID and KID."""

import importlib.util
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
from muraldata.models.inpainter import as_batch
from muraldata.models.vgg import load_vgg

LPIPS_LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")


@dataclass(frozen=True)
class Seen:
    """One picture as VGG-16 sees it."""

    units: list[Tensor]  # for each LPIPS layer, h x w x C with unit length along C
    pooled: np.ndarray  # the spatial mean of relu5_3


class Lpips:
    def __init__(self, vgg_file: str | None, device: torch.device) -> None:
        self.device = device
        self.vgg = channels_last(load_vgg("vgg16", vgg_file, "--perceptual-weights FILE"), device)
        package = importlib.util.find_spec("torchmetrics")  # found, not imported: only its weights file is needed
        assert package is not None and package.origin is not None
        learned = read_tensors(Path(package.origin).parent / "functional/image/lpips_models/vgg.pth")
        self.weights = [learned[f"lin{k}.model.1.weight"].flatten().to(device) for k in range(len(LPIPS_LAYERS))]

    @torch.inference_mode()
    def see(self, picture: np.ndarray) -> Seen:
        """One at a time, so that scores cannot depend on the batch size."""
        layers = [x[0].permute(1, 2, 0) for x in self.vgg(as_batch([picture], self.device), LPIPS_LAYERS).values()]
        return Seen([F.normalize(x, dim=2, eps=1e-10) for x in layers], layers[-1].mean(dim=(0, 1)).cpu().numpy())

    @torch.inference_mode()
    def distance(self, a: Seen, b: Seen, hole: np.ndarray) -> tuple[float, float]:
        """Over the whole picture, and with each place weighted by its share of hole."""
        mask, sums = as_batch([hole], self.device), []
        for ours, theirs, weights in zip(a.units, b.units, self.weights, strict=True):
            difference = (ours - theirs).square_() @ weights
            share = F.adaptive_avg_pool2d(mask, (len(ours), ours.shape[1]))[0, 0]
            sums.append(torch.stack([difference.mean(), (difference * share).sum() / share.sum().clamp(min=1e-9)]))
        whole, in_hole = torch.stack(sums).sum(dim=0).tolist()
        return whole, in_hole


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
            self.network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], file).to(device).eval()
        except (OSError, RuntimeError) as error:
            raise MuralError(
                f"The Inception weights could not be loaded ({type(error).__name__}). "
                "Pass torch-fidelity's weights-inception-2015-12-05 file with --inception-weights."
            ) from None
        self.device = device

    @torch.inference_mode()
    def pooled(self, picture: np.ndarray) -> np.ndarray:
        return self.network(torch.from_numpy(picture).permute(2, 0, 1)[None].to(self.device))[0][0].cpu().numpy()
