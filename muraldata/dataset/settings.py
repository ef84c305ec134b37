"""Settings of the commands that make a dataset."""

import math
import re
from dataclasses import dataclass
from typing import Any

from muraldata.base.errors import SettingError
from muraldata.base.settings import OnCluster, OnDevice, Seeded, Settings, WithJobs, setting
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.lines.settings import LineSettings
from muraldata.masks.settings import MaskSettings

DEFAULT_SIZE = 256
TARGET_MISSING = "Give the number of training samples with --target, for example --target 75072."
# The names of shards and mask files have always hashed these settings, whatever their values. Never add to them.
_ALWAYS_IN_KEYS = frozenset({
    "seed", "size", "rotation", "min_span", "max_span", "flip", "colour", "transforms", "codec",
    "from_dir", "invert", "only_test", "kind", "per_bucket",
})  # fmt: skip


def key_fields(settings: Settings) -> dict[str, Any]:
    """The settings that go into a file's key. A new one counts only away from its default, so it rebuilds nothing."""
    always = {name: value for name, value in settings.as_dict().items() if name in _ALWAYS_IN_KEYS}
    return always | settings.non_default()


@dataclass(frozen=True, kw_only=True)
class SourceSettings(OnCluster, OnDevice, Seeded, LineSettings, MaskSettings):
    """What `build-lines` and `import` share."""

    max_pixels: int = setting(MAX_PIXELS, "Refuse larger pictures.", low=1)


@dataclass(frozen=True, kw_only=True)
class BuildSettings(SourceSettings):
    lines: str | None = setting(
        None, "Folder of existing drawings, paired by name, to use instead of extracting; or none.", metavar="DIR"
    )
    damage: str | None = setting(
        None,
        "Masks of the damage that photographs show: a folder, paired by name, or a COCO file; or none.",
        metavar="DIR",
    )
    preview: bool = setting(False, "Only write preview.png, which compares thresholds on a few pictures.")
    group_by: str = setting(
        "content",
        "What stays in one split: copies and overlapping crops (content), those and each folder, or nothing.",
        choices=("content", "folder", "none"),
    )
    split: str | None = setting(
        None,
        "Your own split: a CSV file with rows of a picture or folder, then train, val or test; or none.",
        metavar="FILE",
    )
    shares: str | None = setting(
        None,
        "Shares of training, validation and test; or none. Default: 80,10,10, and nearer 1564,100,50 in a large set.",
        metavar="80,10,10",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.held_out_shares and self.split not in (None, "none"):
            raise SettingError("--shares and --split both set the split. Take one back, as in --shares none.")

    @property
    def held_out_shares(self) -> dict[str, float] | None:
        """The part of all pictures that validation and test should each have."""
        if self.shares in (None, "none"):
            return None
        try:
            train, val, test = map(float, re.split("[,:]", str(self.shares).replace("%", "")))
        except ValueError:
            train = val = test = 0
        if not all(0 < share < math.inf for share in (train, val, test)):
            raise SettingError(f"shares must be three numbers above 0, such as 80,10,10, not {self.shares!r}.")
        return {"val": val / (train + val + test), "test": test / (train + val + test)}


@dataclass(frozen=True, kw_only=True)
class ImportSettings(SourceSettings):
    """`import` has no options but these."""


@dataclass(frozen=True, kw_only=True)
class SampleSettings(Seeded):
    """What decides the content of a sample."""

    size: int = setting(DEFAULT_SIZE, "Side of a sample in pixels.", low=32, high=4096)
    rotation: float = setting(30.0, "Largest rotation in degrees.", low=0, high=180)
    min_span: float = setting(0.8, "Fewest source pixels per sample pixel; 1 never magnifies.", low=0.25, high=1)
    max_span: float = setting(2.0, "Most source pixels per sample pixel.", low=1, high=16)
    flip: bool = setting(True, "Mirror half of the samples.")
    colour: float = setting(0.2, "Largest change of brightness, contrast and saturation; 0 is none.", low=0, high=0.9)
    transforms: str | None = setting(
        None,
        "A saved albumentations pipeline (JSON or YAML), run in place of the colour change; or none.",
        metavar="FILE",
    )
    codec: str = setting("raw", "jpeg makes training shards about 4 times smaller.", choices=("raw", "jpeg"))


@dataclass(frozen=True, kw_only=True)
class AugmentSettings(OnCluster, SampleSettings):
    target: int | None = setting(None, "Exact number of training samples. Required the first time.", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is None:
            raise SettingError(TARGET_MISSING)


@dataclass(frozen=True, kw_only=True)
class BankSettings(Seeded, MaskSettings):
    """What decides the content of the mask bank."""

    from_dir: str | None = setting(
        None,
        "Import the masks in this folder or COCO file instead of generating them; or none.",
        metavar="DIR",
        flag="from",
    )
    only_test: bool = setting(False, "Use all imported masks for the test split, and generated ones for the rest.")
    from_damage: bool = setting(False, "Also train with the shapes of the training photographs' own damage.")
    kind: str = setting(
        "mixed", "Kind of generated masks.", choices=("mixed", "strokes", "cracks", "flaking", "losses")
    )
    per_bucket: int = setting(250, "Generated masks in each bucket; a fifth is held out.", low=3, high=100_000)


@dataclass(frozen=True, kw_only=True)
class BuildMasksSettings(WithJobs, BankSettings):
    """The bank's settings, and the cores to make it on."""


@dataclass(frozen=True, kw_only=True)
class ExportSettings(WithJobs):
    to: str | None = setting(None, "Folder to write. Required.", metavar="DIR")
    only: str = setting("all", "Export just this split.", choices=("train", "val", "test", "all"))
    name: str | None = setting(None, "Name in the dataset card. Default: the dataset folder's.")
    license: str | None = setting(None, "Licence of your photographs, as a name or URL, for the dataset card.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.to is None:
            raise SettingError("Give the folder to write with --to.")


@dataclass(frozen=True, kw_only=True)
class VerifySettings(WithJobs):
    """`verify` has no options of its own."""
