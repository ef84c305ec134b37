"""The options that choose a network and change its config."""

from dataclasses import dataclass
from typing import Any

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting
from muraldata.models.configs import parse_config
from muraldata.models.registry import BUILT_IN, model_entry, model_names

# The papers' ablations have options of their own, which are short for --config.
CONFIG_FLAGS = ("ccn", "attention", "skips", "sca", "scap_rounds", "activation")


@dataclass(frozen=True, kw_only=True)
class WithPlugins(Settings):
    plugin: tuple[str, ...] = setting(
        (), "A Python file of yours that registers a model. May be repeated.", metavar="FILE.py"
    )


@dataclass(frozen=True, kw_only=True)
class ModelSettings(WithPlugins):
    model: str = setting(
        "muralnet",
        f"Network to train: {', '.join(BUILT_IN)}, or one from --plugin. lite learns in minutes on a CPU.",
        metavar="NAME",
    )
    config: tuple[str, ...] = setting((), "Change a field of the model's config. May be repeated.", metavar="KEY=VALUE")
    ccn: bool | None = setting(None, "MuralNet: use the second network, which corrects colour. Default: on.")
    attention: bool | None = setting(None, "MuralNet: use non-local attention in that network. Default: on.")
    skips: bool | None = setting(None, "MuralNet: use skip connections. Default: on.")
    sca: bool | None = setting(
        None, "SCAnet: score patches on the raw coarse result; off is plain contextual attention. Default: on."
    )
    scap_rounds: int | None = setting(None, "SCAnet: rounds of spreading attention within outlines; 0 is off.", low=0)
    activation: str | None = setting(None, "SCAnet: activation of the gated convolutions.", choices=("elu", "relu"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plugin and self.model in BUILT_IN:
            raise SettingError(f"plugin has no effect on the built-in {self.model}. Name your model with --model.")
        if not self.plugin and self.model not in model_names():
            raise SettingError(
                f"Unknown model '{self.model}'. Choose from: {', '.join(model_names())}. "
                "For a model of your own, add --plugin FILE.py."
            )
        self._config_texts()

    def _config_flags(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CONFIG_FLAGS if getattr(self, name) is not None}

    def _config_texts(self) -> dict[str, str]:
        texts: dict[str, str] = {}
        for assignment in self.config:
            key, equals, text = assignment.partition("=")
            key = key.strip().replace("-", "_")
            if not key or not equals:
                raise SettingError(f"config must be KEY=VALUE, not {assignment!r}.")
            if key in texts or key in self._config_flags():
                raise SettingError(f"{key} is given twice. Give it once.")
            texts[key] = text
        return texts

    def config_changes(self) -> dict[str, Any]:
        """The fields of the model's config that the user gave. Plug-ins must have been loaded."""
        if not self.config:
            return self._config_flags()
        config_class = model_entry(self.model).config_class
        return self._config_flags() | parse_config(config_class, self._config_texts(), self.model)
