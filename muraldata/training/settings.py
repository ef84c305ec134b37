"""Settings of `train`. Those left at None take the model's own value, listed in docs/training.md."""

from dataclasses import dataclass

from muraldata.base.errors import SettingError
from muraldata.base.settings import OnDevice, Seeded, WithJobs, setting
from muraldata.models.settings import ModelSettings

# A run may be resumed with other values of these, since they do not change what is learnt.
FREE_TO_CHANGE = (
    "run", "device", "jobs", "compile", "save_minutes", "val_pairs", "perceptual_weights", "precision", "accumulate",
)  # fmt: skip
BUDGET_UNITS = ("steps", "minutes", "epochs")
VAL_PAIRS = {"cpu": 24, "cuda": 600}


@dataclass(frozen=True, kw_only=True)
class TrainSettings(WithJobs, OnDevice, Seeded, ModelSettings):
    run: str | None = setting(
        None, "Folder for checkpoints, log and previews. Default: a new one in DATASET/runs.", metavar="DIR"
    )
    steps: int | None = setting(None, "Budget for the whole run, in updates.", low=1)
    minutes: float | None = setting(None, "Budget for the whole run, in minutes.", low=0.001)
    epochs: float | None = setting(None, "Budget in passes over the samples. Default: the paper's schedule.", low=1e-6)
    batch_size: int | None = setting(
        None, "Samples per update, over all devices. Default: the model's; fewer on a CPU.", low=1
    )
    stage2_batch_size: int | None = setting(None, "Another batch size for the second stage.", low=1)
    accumulate: int = setting(1, "Work through each batch in at least this many parts; more if memory runs out.", low=1)
    crop: int | None = setting(None, "Train on random crops of this side, which is faster.", low=32)
    perceptual: str = setting(
        "vgg16", "Network that judges texture. VGG is a 550 MB download.", choices=("vgg16", "vgg19", "none")
    )
    perceptual_weights: str | None = setting(None, "A local file with that network's ImageNet weights.", metavar="FILE")
    rough_lines: bool = setting(
        True, "Sometimes drop, shift and thicken lines, as painters' drawings differ from DexiNed's."
    )
    init_from: str | None = setting(
        None, "Fine-tune: start from the weights of this checkpoint, or of `bundled`.", metavar="FILE"
    )
    one_stage: bool = setting(False, "Skip the first stage. SCAnet needs both.")
    learning_rate: float | None = setting(None, "Of the generators.", low=0)
    discriminator_rate: float | None = setting(None, "Learning rate of the discriminator.", low=0)
    l1_weight: float | None = setting(None, "Weight of the pixel loss.", low=0)
    content_weight: float | None = setting(None, "Weight of the loss on VGG features.", low=0)
    style_weight: float | None = setting(None, "MuralNet: weight of the style loss.", low=0)
    histogram_weight: float | None = setting(None, "MuralNet: weight of the histogram loss; 0 is off.", low=0)
    edge_weight: float | None = setting(None, "SCAnet: weight of the local edge loss; 0 is off.", low=0)
    adversarial_weight: float | None = setting(None, "Weight of the adversarial loss; 0 is off.", low=0)
    precision: str = setting("auto", "auto uses 16 bits where the hardware has them.", choices=("auto", "fp32"))
    compile: bool = setting(False, "Use torch.compile, which takes minutes to start.")
    save_minutes: float = setting(5.0, "Longest time between checkpoints.", low=0)
    val_pairs: int | None = setting(
        None, "Most pairs in a validation. Default: {cpu} on a CPU, {cuda} on a GPU.".format(**VAL_PAIRS), low=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(getattr(self, unit) is not None for unit in BUDGET_UNITS) > 1:
            raise SettingError("Give only one of steps, minutes and epochs.")
        if self.perceptual == "none" and self.perceptual_weights:
            raise SettingError("perceptual_weights has no effect with perceptual none. Leave one of them out.")

    def loss_weights(self) -> dict[str, float]:
        """Those that the user gave, by the name of the loss."""
        given = self.non_default()
        return {name.removesuffix("_weight"): given[name] for name in given if name.endswith("_weight")}
