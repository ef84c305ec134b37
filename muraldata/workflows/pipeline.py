"""`run`: the steps of a TOML file, in order. Each step skips what it has already done."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import muraldata
from muraldata.base.errors import SettingError
from muraldata.base.files import PathLike, existing_file, sha256_of, write_json
from muraldata.base.messages import log
from muraldata.base.seeds import key_of
from muraldata.base.settings import DEFAULT_DATASET, Settings, reject_unknown
from muraldata.dataset.settings import AugmentSettings, BuildSettings, ExportSettings, MaskSettings, VerifySettings
from muraldata.dataset.storage.manifest import Manifest
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.table import SCORES_FILE, as_text
from muraldata.training.settings import TrainSettings

STEPS: dict[str, type[Settings]] = {
    "build-lines": BuildSettings,
    "augment": AugmentSettings,
    "masks": MaskSettings,
    "verify": VerifySettings,
    "train": TrainSettings,
    "evaluate": EvaluateSettings,
    "export": ExportSettings,
    "report": Settings,
}


@dataclass(frozen=True)
class RunResult:
    dataset: Path
    steps: list[str]
    failed: dict[str, str]


def read_pipeline(path: Path) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """The folders, and each step's options. All are checked, so that a slip does not show only after hours."""
    try:
        content = tomllib.loads(existing_file(path, "pipeline file").read_text(encoding="utf-8-sig"))
        reject_unknown(content, ["raw", "dataset", *STEPS], "key")
        steps = {}
        for step, settings in STEPS.items():
            if step in content:
                if not isinstance(content[step], dict):
                    raise SettingError(f"{step} must be a table: [{step}].")
                steps[step] = {
                    "from_dir" if key == "from" else key.replace("-", "_"): v for key, v in content[step].items()
                }
                settings.parse(steps[step])
        folders: dict[str, str] = {key: content[key] for key in ("raw", "dataset") if key in content}
        if not steps or not all(folder and isinstance(folder, str) for folder in folders.values()):
            raise SettingError(
                "It needs at least one step, such as [build-lines], and `raw` and `dataset` must name folders."
            )
    except ValueError as error:  # which covers bad TOML, bad UTF-8 and bad settings
        raise SettingError(f"{path}: {error}") from None
    return folders, steps


def _evaluate(dataset: Path, checkpoints: list[Path], options: dict[str, Any]) -> None:
    manifest, stored = Manifest.load(dataset), dataset / SCORES_FILE
    inputs = key_of(
        options, list(map(sha256_of, checkpoints)), [shard.sha256 for shard in manifest.shards + manifest.masks]
    )
    scores = json.loads(stored.read_bytes()) if stored.exists() else {}
    if scores.get("pipeline_key") != inputs or options.get("results") or not Path(options.get("json", stored)).exists():
        scores = muraldata.evaluate(dataset, checkpoints, **options)
        write_json(stored, scores | {"pipeline_key": inputs})
    log.info("%s", as_text(scores))


def run(pipeline: PathLike, raw: PathLike | None = None, dataset: PathLike | None = None) -> RunResult:
    """Run a pipeline file. Its paths are relative to the working folder; `raw` and `dataset` replace its own."""
    folders, steps = read_pipeline(Path(pipeline))
    out, failed, trained = Path(dataset or folders.get("dataset", DEFAULT_DATASET)), dict[str, str](), list[Path]()
    for step, options in steps.items():
        log.info("[%s]", step)
        if step == "build-lines":
            failed |= muraldata.build_lines(raw or folders.get("raw", "raw"), out, **options).failed
        elif step == "masks":
            failed |= muraldata.build_masks(out, **options).failed
        elif step == "verify":
            if problems := muraldata.verify(out, **options):
                return RunResult(out, list(steps)[: list(steps).index(step)], failed | problems)
        elif step == "train":
            trained = [muraldata.train(out, **options).best]
        elif step == "evaluate":
            _evaluate(out, trained, options)
        elif step == "report":
            log.info("Wrote %s.", muraldata.write_report(out))
        else:
            getattr(muraldata, step)(out, **options)
    return RunResult(out, list(steps), failed)
