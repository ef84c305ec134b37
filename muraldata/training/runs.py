"""Run folders, and what makes two commands the same run. Nothing here loads PyTorch."""

import ast
import contextlib
import dataclasses
import inspect
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import read_json, sha256_of, write_json
from muraldata.base.seeds import key_of
from muraldata.base.shell import shell_join
from muraldata.models import format1
from muraldata.models.checkpoints import BEST, LAST, Checkpoint, DamagedCheckpointError, checkpoint_file
from muraldata.models.plugins import code_files
from muraldata.models.registry import BUILT_IN, changed_fields, model_entry, model_spec
from muraldata.models.settings import CONFIG_FLAGS
from muraldata.training.settings import FREE_TO_CHANGE, TrainSettings

RUN_FILE = "run.json"
LOG = "log.csv"
SPARE_LOG = "log-newer.csv"
RUN_ENTRIES = (RUN_FILE, BEST, LAST, LOG, SPARE_LOG, "previews", "tensorboard")
KEY_DIGITS = 6

_NOT_COMPARED_AS_GIVEN = (*FREE_TO_CHANGE, *CONFIG_FLAGS, "config", "plugin", "init_from")
_CAUSES = {"samples": "other samples", "code": "other code in its model"}


def changed_config(settings: TrainSettings) -> dict[str, Any]:
    """The checked fields of the model's config that tell this run from one with none given."""
    changes = settings.config_changes()
    if not changes:
        return {}
    spec = model_spec(settings.model, **changes)
    if settings.init_from:  # its checkpoint's config takes the place of the defaults
        return {name: spec.config[name] for name in changes}
    return changed_fields(spec)


def _code_key(settings: TrainSettings) -> str:
    """Changes with the code of a user's model, but not with a plug-in's comments or layout."""
    if settings.plugin:
        return key_of(sorted(ast.unparse(ast.parse(file.read_bytes())) for file in code_files(settings.plugin)))
    try:
        return key_of(inspect.getsource(model_entry(settings.model).network_class))
    except (OSError, TypeError):  # it was typed at a prompt
        return ""


@dataclass(frozen=True)
class Identity:
    """It holds no setting that is at its default, so one that a later release adds restarts no run."""

    options: dict[str, Any]
    init_sha256: str | None = None
    init_path: str | None = None

    @classmethod
    def of(cls, settings: TrainSettings, samples_key: str) -> "Identity":
        options = {name: value for name, value in settings.non_default().items() if name not in _NOT_COMPARED_AS_GIVEN}
        options |= {"model": settings.model, "samples": samples_key}
        if config := changed_config(settings):
            options["config"] = json.loads(json.dumps(config))  # as it will be read back
        if settings.model not in BUILT_IN:
            options["code"] = _code_key(settings)
        if not settings.init_from:
            return cls(options)
        file = checkpoint_file(settings.init_from)
        return cls(options, sha256_of(file) if file.is_file() else None, settings.init_from)

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "Identity":
        if "init_path" not in stored:
            return cls._from_format_1(stored)
        options = {name: value for name, value in stored.items() if name not in ("init_from", "init_path")}
        return cls(options, stored["init_from"], stored["init_path"])

    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> "Identity":
        """It listed every setting, and knew the initial weights by their path alone."""
        options = {"model": stored["model"], "samples": stored["samples"]}
        for field in dataclasses.fields(TrainSettings):
            if field.name not in _NOT_COMPARED_AS_GIVEN and stored.get(field.name, field.default) != field.default:
                options[field.name] = stored[field.name]
        if config := format1.changed_config(stored):
            options["config"] = config
        return cls(options, init_path=stored["init_from"] or None)

    def as_dict(self) -> dict[str, Any]:
        return self.options | {"init_from": self.init_sha256, "init_path": self.init_path}

    def for_checkpoint(self) -> dict[str, Any]:
        """Checkpoints are shared, so they hold no path of the user's."""
        return self.as_dict() | {"init_path": None}

    def _starts_like(self, other: "Identity") -> bool:
        if self.init_sha256 and other.init_sha256:
            return self.init_sha256 == other.init_sha256
        if self.init_path:  # a run that has begun does not need the file any more
            return self.init_path == other.init_path
        return not (self.init_sha256 or other.init_sha256 or other.init_path)

    def differences(self, other: "Identity") -> list[str]:
        """What this run has that `other` has not, in words."""
        causes = []
        for name in self.options | other.options:
            if self.options.get(name) != other.options.get(name):
                causes.append(_CAUSES.get(name) or f"{name} {self.options.get(name, 'at its default')}")
        if not self._starts_like(other):
            causes.append("other initial weights")
        return causes


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def find(cls, runs: Path, identity: Identity) -> "RunFolder":
        """The folder in `runs` that was made for this run, by any release, or else a new one."""
        model = identity.options["model"]
        own = runs / f"{model}-{key_of(identity.options, identity.init_sha256)[:KEY_DIGITS]}"
        for path in [own, *sorted(runs.glob(f"{model}-{'[0-9a-f]' * KEY_DIGITS}"))]:
            stored = cls(path).identity()
            if stored and not stored.differences(identity):
                return cls(path)
        return cls(own)

    @property
    def best(self) -> Path:
        return self.path / BEST

    @property
    def last(self) -> Path:
        return self.path / LAST

    def _run_file(self) -> dict[str, Any]:
        """Empty if it is missing or damaged."""
        try:
            return read_json(self.path / RUN_FILE, advice="")
        except (MuralError, FileNotFoundError):
            return {}

    def identity(self) -> Identity | None:
        """That of the run in this folder. Its checkpoints stand in for a damaged run.json."""
        with contextlib.suppress(LookupError, TypeError, ValueError):
            return Identity.parse(self._run_file())
        for file in (self.last, self.best):
            with contextlib.suppress(MuralError, LookupError, TypeError, ValueError):
                return Identity.parse(Checkpoint.open(file).training["settings"])
        return None

    def _holds_other_files(self) -> bool:
        """For a folder with no identity, which is still ours if a run lost its run.json before saving anything."""
        names = {entry.name for entry in self.path.iterdir() if not entry.name.startswith(".")}
        if RUN_FILE in names and not self._run_file():
            names -= set(RUN_ENTRIES)
        return bool(names)

    def check(self, identity: Identity) -> None:
        """Refuse a folder that holds anything but this run."""
        if not self.path.exists():
            return
        stored = self.identity()
        if stored is None and self._holds_other_files():
            raise MuralError(f"{self.path} holds files that are not a training run. Choose another --run folder.")
        if stored and (causes := stored.differences(identity)):
            option = shell_join("--init-from", self.last)
            advice = f"; add {option} to go on from its weights" if self.last.exists() else ""
            raise MuralError(
                f"{self.path} holds another run, with {', '.join(causes)}. Choose another --run folder{advice}."
            )

    def claim(self, identity: Identity) -> None:
        """Make the folder this run's. The caller holds its lock."""
        self.check(identity)
        stored = self.identity()
        if stored and not identity.init_sha256:
            identity = dataclasses.replace(identity, init_sha256=stored.init_sha256)
        write_json(self.path / RUN_FILE, identity.as_dict())

    def open_last(self) -> Checkpoint | None:
        """The checkpoint to resume from, if there is one."""
        if not self.last.exists():
            return None
        try:
            return Checkpoint.open(self.last)
        except DamagedCheckpointError:
            advice = "Delete it, and the same command starts again from step 0."
            if self.best_psnr() is not None:
                option = shell_join("--init-from", self.best)
                advice += f" Or go on from the best weights in another --run folder, with {option}."
            raise MuralError(f"{self.last} is damaged, so the run cannot be resumed. {advice}") from None

    def best_psnr(self) -> float | None:
        """That of the best checkpoint, if it is whole and from the last stage."""
        try:
            best = Checkpoint.open(self.best)
        except MuralError:
            return None
        return None if best.unfinished_stage else best.training["position"]["best_psnr"]
