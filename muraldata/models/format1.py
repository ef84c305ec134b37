"""Reading the metadata of format 1, in which the three models shared one set of settings and had no configs."""

from typing import Any

# The settings of format 1 with their defaults, and the numbers that were then fixed in the code.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "muralnet": {"ccn": True, "attention": True, "skips": True},
    "scanet": {"sca": True, "scap_rounds": 2, "activation": "elu"},
    "lite": {},
}
_FIXED: dict[str, dict[str, Any]] = {
    "muralnet": {"residual_blocks": 4},
    "scanet": {"softmax_scale": 10.0, "sketch_sampling": "max"},
    "lite": {
        "widths": [32, 64, 96, 128],
        "heads": 4,
        "colour_gain": 4.0,
        "detail_gain": 8.0,
        "region_trust": 0.7,
        "correction_scale": 0.25,
        "least_contrast": 0.0,
        "line_cues": False,
        "hue_trust": 0.0,
        "context_blocks": 0,
        "draws_lines": False,
        "texture_width": 0,
    },
}
_STAGES = {"muralnet": ("structure", "colour"), "scanet": ("coarse", "fine"), "lite": ("pixels", "texture")}


def changed_config(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of the shared settings that made the model differ from the default one."""
    defaults = _DEFAULTS[settings["model"]]
    changed = {name: settings[name] for name in defaults if settings[name] != defaults[name]}
    if "ccn" in changed:
        changed.pop("attention", None)  # it is a part of CCN
    return changed


def _stage_names(settings: dict[str, Any]) -> tuple[str, ...]:
    names = _STAGES[settings["model"]]
    if settings["model"] == "lite" and settings["perceptual"] == "none":
        return names[:1]
    return names[1:] if settings["one_stage"] else names


def upgrade(metadata: dict[str, Any]) -> dict[str, Any]:
    """The same metadata in format 2."""
    name = metadata["model"]["model"]
    training = dict(metadata["training"])
    if "position" in training:
        stages = _stage_names(training["settings"])
        stage = training["position"]["stage"]
        training["unfinished_stage"] = stages[stage] if stage < len(stages) - 1 else None
        training["finished"] = stage == len(stages)
    changed = changed_config(metadata["model"])
    config = _DEFAULTS[name] | changed | _FIXED[name]
    return metadata | {"model": name, "config": config, "changed": list(changed), "training": training}
