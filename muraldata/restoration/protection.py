"""Only our own files are replaced, and a record never lies beside a result that it does not describe.

A file is ours while a record holds its hash. While a result's files are being replaced, the record is absent, and a
hidden list of claims stands in for it.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import PARTIAL_PREFIX, replace_file, sha256_of, write_json
from muraldata.base.seeds import key_of
from muraldata.lines.drawings import is_edited
from muraldata.restoration.cases import Case
from muraldata.restoration.record import Claims, claims_of

_ADVICE = "Choose another name with -o, or add --overwrite."


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def _pending_path(case: Case) -> Path:
    return case.record.with_name(f".{case.record.name}.pending")


def _pending_hashes(case: Case) -> set[str]:
    try:
        return set(json.loads(_pending_path(case).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return set()


def _is_record_of(claims: Claims, case: Case) -> bool:
    """Results that differ only in their suffix would share a record. It stays with the first while that exists."""
    described = case.record.parent / claims.result
    return not described.exists() or (case.output.exists() and described.samefile(case.output))


def _claimed_hashes(case: Case) -> set[str]:
    claims = claims_of(case.record)
    return _pending_hashes(case) | (claims.hashes if claims else set())


def _require_ours(case: Case) -> None:
    claims = claims_of(case.record)
    if os.path.lexists(case.record) and not (claims and _is_record_of(claims, case)):
        raise MuralError(f"The record of this result would replace {case.record}. {_ADVICE}")

    claimed = _claimed_hashes(case)
    for name, path in case.outputs.items():
        if not os.path.lexists(path):
            continue
        if name == "lines":  # a drawing carries its own hash, and may be older than the record
            if is_edited(path):
                advice = "Pass it with --lines, choose another name with -o, or add --overwrite."
                raise MuralError(
                    f"{path} has been edited and would be lost. {advice if case.lines is None else _ADVICE}"
                )
        elif not (claimed and path.is_file() and sha256_of(path) in claimed):
            cause = "has been changed since muraldata wrote it" if claims else "exists, and no record says it is ours"
            raise MuralError(f"{path} {cause}. {_ADVICE}")


class Protection:
    """What one run may replace. Its inputs, and what it has already written, are safe even from `overwrite`."""

    def __init__(self, inputs: Iterable[Path], overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._kept = {_identity(path): path for path in inputs if path.exists()}

    def check(self, case: Case) -> None:
        """Raise MuralError if writing this case would lose a file."""
        for path in [*case.outputs.values(), case.record]:
            if path.is_dir():
                raise MuralError(f"{path} is a folder. Choose another name with -o.")
            if path.exists() and (kept := self._kept.get(_identity(path))):
                raise MuralError(f"That output would overwrite {kept}. Choose another name with -o.")
        if not self.overwrite:
            _require_ours(case)

    @contextmanager
    def staged(self, case: Case) -> Iterator[Path]:
        """Yield a folder for the case's outputs and record, under their own names. They then replace the old ones."""
        folder = case.output.parent
        folder.mkdir(parents=True, exist_ok=True)
        prefix = f"{PARTIAL_PREFIX}{key_of(case.record.name)}-"
        for left_by_killed_run in folder.glob(prefix + "*"):
            shutil.rmtree(left_by_killed_run, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=folder) as stage:
            yield Path(stage)
            self.check(case)  # a painter may have saved in the meantime
            self._move_into_place(case, Path(stage))

    def _move_into_place(self, case: Case, stage: Path) -> None:
        new_claims = claims_of(stage / case.record.name)
        assert new_claims is not None, "the record is written before the stage is left"
        write_json(_pending_path(case), sorted(_claimed_hashes(case) | new_claims.hashes))
        case.record.unlink(missing_ok=True)
        self._remove_stale_guide(case)
        for path in [*case.outputs.values(), case.record]:
            replace_file(stage / path.name, path)
            self._kept[_identity(path)] = path
        _pending_path(case).unlink()

    def _remove_stale_guide(self, case: Case) -> None:
        """An earlier run's lines-used.png would pass for what this run's model was shown."""
        path = case.lines_used
        is_stale = case.shows_extracted_lines_only and path.exists()
        if is_stale and _identity(path) not in self._kept and not is_edited(path):
            path.unlink()
