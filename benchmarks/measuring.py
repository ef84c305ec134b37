"""What every benchmark shares: its inputs, a stopwatch with a memory gauge, and one row of the table."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import psutil

import muraldata
from muraldata.base.parallel import parallel_map
from muraldata.imaging.files import encode

HERE = Path(__file__).parent
HEADER = "| What | Input | Time | Peak memory | Baseline | Times faster |\n|---|---|---|---|---|---|"
MIN_POLL_SECONDS = 0.01
MAX_POLL_SECONDS = 0.2
POLL_SHARE = 0.01  # of the time so far, which bounds the error that polling adds
FIRST_PAINTING_SEED = 100_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int = 0


def _memory_of(process: psutil.Process) -> int:
    """Bytes that a process and its workers hold together."""
    try:
        return sum(member.memory_info().rss for member in [process, *process.children()])
    except psutil.Error:  # one has just ended
        return 0


def python(*words: object) -> Cost:
    """Wall time and peak memory of a new Python process."""
    os.sync()
    with tempfile.TemporaryFile() as output:
        peak_bytes = 0
        started = time.perf_counter()
        process = psutil.Popen([sys.executable, *map(str, words)], stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _memory_of(process))
            elapsed = time.perf_counter() - started
            time.sleep(min(MAX_POLL_SECONDS, MIN_POLL_SECONDS + POLL_SHARE * elapsed))
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            sys.exit(f"{words} failed:\n{output.read().decode()}")
    return Cost(seconds, peak_bytes)


def command(*words: object) -> Cost:
    return python("-m", "muraldata", *words)


def _seconds_of(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def call(function: Callable[[], object], repeats: int = 3) -> Cost:
    """The median time of a call in this process, after one to warm up. With no repeats, the time of that one."""
    warm_up = _seconds_of(function)
    if repeats == 0:
        return Cost(warm_up)
    return Cost(statistics.median_high(_seconds_of(function) for _ in range(repeats)))


def _shown(cost: Cost) -> str:
    return f"{cost.seconds:.3g} s" if cost.seconds >= 0.1 else f"{1000 * cost.seconds:.3g} ms"


def row(what: str, size: str, ours: Cost, baseline: Cost | None = None) -> None:
    memory = f"{ours.peak_bytes / 1e9:.2f} GB" if ours.peak_bytes else ""
    comparison = f"{_shown(baseline)} | {baseline.seconds / ours.seconds:.1f}" if baseline else " | "
    print(f"| {what} | {size} | {_shown(ours)} | {memory} | {comparison} |", flush=True)


def _paint_one(job: tuple[Path, int]) -> None:
    path, side = job
    image = muraldata.paint(FIRST_PAINTING_SEED + int(path.stem), side, side)[0]
    path.write_bytes(encode(image, ".jpg", (cv2.IMWRITE_JPEG_QUALITY, 92)))


def paintings(work: Path, number: int, side: int) -> Path:
    """A folder of distinct synthetic paintings, kept for later runs."""
    folder = work / f"paintings-{number}-{side}"
    folder.mkdir(parents=True, exist_ok=True)
    wanted = (folder / f"{k:05d}.jpg" for k in range(number))
    list(parallel_map(_paint_one, [(path, side) for path in wanted if not path.exists()], None))
    return folder


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder
