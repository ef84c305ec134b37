"""Which networks the scores need. Finding their files loads no PyTorch, so a rerun with nothing to do is quick."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file, stamp_of
from muraldata.base.seeds import key_of
from muraldata.base.weights import hub_file
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.lines.settings import LineSettings

VGG_OPTION = "--perceptual-weights FILE"


@dataclass(frozen=True)
class Networks:
    lines: LineSettings
    vgg_file: Path | None = None
    why_no_vgg: str = ""
    uses_inception: bool = False
    inception_file: str | None = None

    @classmethod
    def find(cls, settings: EvaluateSettings, dataset_lines: LineSettings) -> "Networks":
        """An unreachable hub only leaves out the scores that need VGG. A file that the user named must exist."""
        networks = cls(
            dataclasses.replace(dataset_lines, weights=settings.weights or dataset_lines.weights),
            uses_inception=settings.features == "inception",
            inception_file=settings.inception_weights,
        )
        if settings.features == "none":
            return dataclasses.replace(networks, why_no_vgg="--features is none.")
        if settings.perceptual_weights:
            return dataclasses.replace(networks, vgg_file=existing_file(settings.perceptual_weights, "weights file"))
        try:
            return dataclasses.replace(networks, vgg_file=hub_file("vgg16", VGG_OPTION))
        except MuralError as error:
            return dataclasses.replace(networks, why_no_vgg=str(error))

    @property
    def feature_network(self) -> str | None:
        """The one behind FID and KID."""
        if self.uses_inception:
            return "Inception v3"
        return "VGG-16 relu5_3" if self.vgg_file else None

    @property
    def not_computed(self) -> dict[str, str]:
        """The cause of each missing score."""
        if self.vgg_file:
            return {}
        scores = ["LPIPS"] if self.uses_inception else ["LPIPS", "FID", "KID"]
        return dict.fromkeys(scores, self.why_no_vgg)

    def key(self) -> str:
        """Changes whenever the same result could get other scores."""
        stamps = [stamp_of(Path(file)) if file else None for file in (self.vgg_file, self.inception_file)]
        return key_of(self.lines.drawing_key(), self.feature_network, stamps)
