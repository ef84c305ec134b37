"""Ctrl-C, kills, lack of memory and an unreachable hub: each ends cleanly, and names its cause."""

import contextlib
import http.server
import os
import signal
import subprocess
import sys
import threading
import time

import cv2
import numpy as np
import psutil
import pytest
import pyvips
import torch
from helpers import COMMAND, cli, save

import muraldata
from muraldata.base.errors import MuralError
from muraldata.base.parallel import parallel_map

TOO_MANY_BYTES = 2**50


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@contextlib.contextmanager
def started(*words):
    """A running command, of which nothing is left afterwards."""
    process = psutil.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_in_build_lines_waits_for_the_threads_inside_pytorch(tmp_path):
    painting = np.tile(muraldata.paint(0, 256, 256)[0], (3, 3, 1))
    for number in range(16):
        save(tmp_path / "raw" / f"{number}.jpg", np.roll(painting, 9 * number, axis=0))
    with started("build-lines", tmp_path / "raw", tmp_path / "out", "--jobs", 2) as process:
        wait_until(lambda: any((tmp_path / "out/lines").glob("[0-9]*.png")))
        process.send_signal(signal.SIGINT)
        _, messages = process.communicate(timeout=60)
    assert (process.returncode, messages.splitlines()[-1]) == (130, "Stopped. The same command goes on from here.")


def test_a_map_that_is_left_has_no_thread_running_and_stops_the_maps_inside_it():
    running = set()
    steps = []

    def step(number):
        steps.append(number)
        time.sleep(0.01)

    def work(item):
        if item == 0:
            wait_until(lambda: running)
            raise KeyboardInterrupt
        running.add(item)
        try:
            list(parallel_map(step, range(1000), jobs=1))
        finally:
            running.remove(item)

    with pytest.raises(KeyboardInterrupt):
        list(parallel_map(work, range(100), jobs=2, threads=True))
    assert not running and len(steps) < 1000


def test_threads_keep_the_order_of_many_items():
    assert list(parallel_map(str, range(500), jobs=3, threads=True)) == list(map(str, range(500)))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_workers_do_not_outlive_a_killed_augment(dataset, how):
    with started("augment", dataset, "--target", 40_000, "--size", 64, "--jobs", 2) as process:
        wait_until(lambda: len(list((dataset / "shards").glob(".muraldata-partial-*"))) >= 1 and process.children())
        workers = process.children(recursive=True)
        process.send_signal(how)
        wait_until(lambda: all(map(has_ended, workers)), seconds=20)
    assert len(workers) >= 2


def fail_in_cuda():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def fail_in_libvips():
    pyvips.Image.black(10**7, 10**7, bands=16).copy_memory()


def fail_in_disguise():
    try:
        torch.empty(TOO_MANY_BYTES, dtype=torch.uint8)
    except RuntimeError:
        raise MuralError("The file is damaged.") from None


ALLOCATIONS = {
    "python": lambda: bytearray(TOO_MANY_BYTES),
    "numpy": lambda: np.empty(TOO_MANY_BYTES, np.uint8),
    "torch": lambda: torch.empty(TOO_MANY_BYTES, dtype=torch.uint8),
    "opencv": lambda: cv2.resize(np.zeros((2, 2), np.float64), (2**24, 2**24)),
    "libvips": fail_in_libvips,
    "cuda": fail_in_cuda,
    "disguised": fail_in_disguise,
    "killed worker": lambda: list(parallel_map(signal.raise_signal, [signal.SIGKILL] * 2, jobs=2)),
}


@pytest.mark.parametrize("library", ALLOCATIONS)
def test_running_out_of_memory_names_the_cause_and_the_commands_own_options(monkeypatch, library):
    monkeypatch.setattr(muraldata, "augment", lambda *arguments, **options: ALLOCATIONS[library](), raising=False)
    output = cli("augment", "--target", 1, status=1)
    assert "Error: Out of memory" in output and "fewer --jobs or a smaller --size" in output
    assert "damaged" not in output and "--batch-size" not in output
    assert ("--device cpu" in output) == (library == "cuda")


def test_other_errors_are_not_blamed_on_memory(tmp_path):
    assert "Out of memory" not in cli("run", tmp_path / "out of memory.toml", status=1)


def test_a_hub_that_is_down_is_asked_once_and_the_mirror_setting_is_named(tmp_path):
    requests = []

    class Unavailable(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(503)

    with http.server.HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        script = "from muraldata.base.weights import hub_file; hub_file('vgg16', '--perceptual-weights FILE')"
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=hub | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert [path for path in requests if "vgg16" in path] == ["/timm/vgg16.tv_in1k/resolve/main/model.safetensors"]
    assert "Set HF_ENDPOINT" in done.stderr and "--perceptual-weights FILE" in done.stderr
