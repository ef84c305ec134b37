"""What several test files need."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from muraldata import paint
from muraldata.cli.main import main
from muraldata.models.vgg import VGG

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("MURALDATA_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set MURALDATA_TEST_DATA to the folder of real test files")
COMMAND = [sys.executable, "-m", "muraldata"]
SIZE, TARGET = 64, 100
CPU = torch.device("cpu")


def cli(*words, status=0):
    """What the command printed. An exception that would show a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def paint_folder(folder, seeds, side=160):
    for seed in seeds:
        save(folder / f"p{seed:02d}.png", paint(seed, side, side)[0])
    return folder


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_bytes())


def splits_of(folder):
    return {name: source["split"] for name, source in manifest_of(folder)["sources"].items()}


def contents(folder):
    """The hash of every file but the manifest, which holds file times, and the lock."""
    files = (p for p in folder.rglob("*") if p.is_file() and p.name not in ("manifest.json", ".muraldata-lock"))
    return {p.relative_to(folder).as_posix(): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def stop_when(ready, *words, how=signal.SIGKILL):
    """Start a command, signal it and its workers once `ready()` holds, and return its exit status."""
    process = subprocess.Popen([*COMMAND, *map(str, words)], start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while not ready():
            assert process.poll() is None and time.monotonic() < deadline, "it was never ready to be stopped"
            time.sleep(0.002)
        os.killpg(process.pid, how)
        return process.wait(120)
    finally:
        process.kill()


def box_mask(shape, *boxes):
    mask = np.zeros(shape[:2], bool)
    for top, left, height, width in boxes:
        mask[top : top + height, left : left + width] = True
    return mask


def random_vgg(name):
    torch.manual_seed(0)
    network = VGG(name)
    for layer in network.features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return network


def published_set(folder):
    """Laid out as DhMurals1714: drawings black on white, and masks of another size with white holes."""
    splits = ["train"] * 3 + ["val"] * 2 + ["test"] * 2
    for seed, split in enumerate(splits):
        image, lines = paint(seed, 96, 96 if seed % 2 or seed == 0 else 144)
        save(folder / split / f"images/m{seed}.png", image)
        save(folder / split / f"edges/m{seed}.png", np.dstack([~lines * np.uint8(255)] * 3))
        hole = box_mask((48, 48), (8, 8, 30, 10 if seed % 2 else 20))
        save(folder / split / f"masks/m{seed}.png", hole * np.uint8(255))
    return folder
