"""A run's losses and validation metrics, in log.csv and for TensorBoard."""

import contextlib
import csv
import importlib.util
import os
import re
from pathlib import Path
from typing import Any

from muraldata.base.files import write_bytes, write_text
from muraldata.base.messages import log
from muraldata.training.runs import LOG, SPARE_LOG

COLUMNS = ("step", "stage", "seconds", "name", "value")
Row = tuple[int, str, str, str, str]
_WHOLE_ROW = re.compile(r"(?P<step>\d{1,12})(,[^,\0]+){4}\n")


def _rows_up_to(path: Path, step: int) -> list[str]:
    """The rows that are whole and from no later than `step`."""
    if not path.exists():
        return []
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
    rows = filter(None, map(_WHOLE_ROW.fullmatch, lines))
    return [row[0] for row in rows if int(row["step"]) <= step]


def _append(path: Path, rows: list[Row]) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


class Logger:
    """On Windows, Excel locks the files that it shows. The log then goes on in a copy, which later takes its place."""

    def __init__(self, run: Path, step: int) -> None:
        """Forgets what a killed run logged after its checkpoint at `step`."""
        self.path = run / LOG
        self._spare = run / SPARE_LOG
        self._unwritten: list[Row] = []
        rows = _rows_up_to(self._spare if self._spare.exists() else self.path, step)
        write_text(self._spare, ",".join(COLUMNS) + "\n" + "".join(rows))
        self._flush()
        self.tensorboard: Any = None
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.tensorboard = SummaryWriter(run / "tensorboard", purge_step=step + 1)

    def _append_unwritten(self) -> None:
        if not self._spare.exists():
            try:
                _append(self.path, self._unwritten)
                return
            except PermissionError:
                write_bytes(self._spare, self.path.read_bytes())
        _append(self._spare, self._unwritten)

    def _flush(self) -> None:
        with contextlib.suppress(PermissionError):  # the next call tries again
            self._append_unwritten()
            self._unwritten = []
            if self._spare.exists():
                os.replace(self._spare, self.path)

    def log(self, step: int, stage: str, seconds: float, metrics: dict[str, float]) -> None:
        self._unwritten += [(step, stage, f"{seconds:.1f}", name, f"{value:.6g}") for name, value in metrics.items()]
        self._flush()
        if self.tensorboard:
            for name, value in metrics.items():
                self.tensorboard.add_scalar(name, value, step)

    def close(self) -> None:
        self._flush()
        if self._spare.exists():
            log.warning("%s is open in another program, so the whole log is in %s.", self.path, self._spare.name)
        if self.tensorboard:
            self.tensorboard.close()
