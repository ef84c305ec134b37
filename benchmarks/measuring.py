"""What every benchmark shares: its inputs, a stopwatch with a memory gauge, and one row of the table."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import psutil

import muraldata
from muraldata.base.parallel import parallel_map
from muraldata.imaging.files import encode

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int = 0


def python(*words: object) -> Cost:
    """Wall time of a new Python process, and the peak of the memory that it and its workers hold together."""
    os.sync()
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *map(str, words)], stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
            time.sleep(min(0.2, 0.01 + (time.perf_counter() - started) / 100))
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            sys.exit(f"{words} failed:\n{output.read().decode()}")
    return Cost(seconds, peak)


def command(*words: object) -> Cost:
    return python("-m", "muraldata", *words)


def call(function, repeats: int = 3) -> Cost:
    """The median time of a call in this process, after one to warm up. With no repeats, the time of that one."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return Cost(sorted(times[1:] or times)[repeats // 2])


def row(what: str, size: str, ours: Cost, baseline: Cost | None = None) -> None:
    def shown(cost: Cost) -> str:
        return f"{cost.seconds:.3g} s" if cost.seconds >= 0.1 else f"{1000 * cost.seconds:.3g} ms"

    memory = f"{ours.peak_bytes / 1e9:.2f} GB" if ours.peak_bytes else ""
    other = f"{shown(baseline)} | {baseline.seconds / ours.seconds:.1f}" if baseline else " | "
    print(f"| {what} | {size} | {shown(ours)} | {memory} | {other} |", flush=True)


def _paint_one(job: tuple[Path, int]) -> None:
    path, side = job
    image = muraldata.paint(100_000 + int(path.stem), side, side)[0]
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
