"""A run's losses and validation metrics, in log.csv and for TensorBoard."""

import csv
import importlib.util
import re
from pathlib import Path
from typing import Any

from muraldata.base.files import write_text

COLUMNS = ("step", "stage", "seconds", "name", "value")
_WHOLE_ROW = re.compile(r"(?P<step>\d{1,12})(,[^,\0]+){4}\n")


def _rows_up_to(path: Path, step: int) -> list[str]:
    """The rows that are whole and from no later than `step`."""
    if not path.exists():
        return []
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
    rows = filter(None, map(_WHOLE_ROW.fullmatch, lines))
    return [row[0] for row in rows if int(row["step"]) <= step]


class Logger:
    def __init__(self, run: Path, step: int) -> None:
        """Forgets what a killed run logged after its checkpoint at `step`."""
        self.path = run / "log.csv"
        write_text(self.path, ",".join(COLUMNS) + "\n" + "".join(_rows_up_to(self.path, step)))
        self.tensorboard: Any = None
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.tensorboard = SummaryWriter(run / "tensorboard", purge_step=step + 1)

    def log(self, step: int, stage: str, seconds: float, metrics: dict[str, float]) -> None:
        rows = [(step, stage, f"{seconds:.1f}", name, f"{value:.6g}") for name, value in metrics.items()]
        with self.path.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        if self.tensorboard:
            for name, value in metrics.items():
                self.tensorboard.add_scalar(name, value, step)

    def close(self) -> None:
        if self.tensorboard:
            self.tensorboard.close()
