"""Which network, and which of the papers' ablations. A checkpoint stores these."""

import dataclasses
from dataclasses import dataclass

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting

_OWN_SETTINGS = {"muralnet": ("ccn", "attention", "skips"), "scanet": ("sca", "scap_rounds", "activation"), "lite": ()}


@dataclass(frozen=True, kw_only=True)
class WithPlugins(Settings):
    plugin: tuple[str, ...] = setting(
        (), "A Python file of yours that registers a model. May be repeated.", metavar="FILE.py"
    )


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    model: str = setting("muralnet", "Network to train. lite learns in minutes on a CPU.", choices=_OWN_SETTINGS)
    ccn: bool = setting(True, "MuralNet: use the second network, which corrects colour.")
    attention: bool = setting(True, "MuralNet: use non-local attention in that network.")
    skips: bool = setting(True, "MuralNet: use skip connections.")
    sca: bool = setting(True, "SCAnet: score patches on the raw coarse result; off is plain contextual attention.")
    scap_rounds: int = setting(2, "SCAnet: rounds of spreading attention within outlines; 0 is off.", low=0, high=64)
    activation: str = setting("elu", "SCAnet: activation of the gated convolutions.", choices=("elu", "relu"))

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in dataclasses.fields(ModelSettings):
            if field.name not in ("model", *_OWN_SETTINGS[self.model]) and getattr(self, field.name) != field.default:
                raise SettingError(f"{field.name} is not a setting of {self.model}.")
