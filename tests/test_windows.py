"""Windows' locks, file times and shells, imitated."""

import ctypes
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from training_helpers import logged

from muraldata.base import files, shell
from muraldata.models.checkpoints import BUNDLED, Checkpoint
from muraldata.training.logger import Logger


@pytest.fixture
def windows(monkeypatch):
    for module in (files, shell):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))
    for name in ("MSYSTEM", "PROMPT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def in_use(monkeypatch):
    """The files in this set can be read, but neither written nor replaced."""
    paths = set()
    replace = os.replace
    open_path = Path.open

    def refusing_replace(source, target):
        if paths & {source, target}:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    def refusing_open(path, mode="r", *arguments, **options):
        if path in paths and "r" not in mode:
            raise PermissionError(13, "Permission denied")
        return open_path(path, mode, *arguments, **options)

    monkeypatch.setattr(os, "replace", refusing_replace)
    monkeypatch.setattr(Path, "open", refusing_open)
    return paths


def test_a_log_that_is_open_in_excel_loses_no_row_even_over_a_resume(tmp_path, in_use, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    logger = Logger(tmp_path, step=0)
    logger.log(1, "main", 0, {"l1": 1})
    in_use.add(tmp_path / "log.csv")
    for step in (2, 3):
        logger.log(step, "main", 0, {"l1": 1})
    logger.close()
    assert "log-newer.csv" in caplog.text

    logger = Logger(tmp_path, step=2)
    in_use.add(tmp_path / "log-newer.csv")
    logger.log(3, "main", 0, {"l1": 2})
    in_use.clear()
    logger.log(4, "main", 0, {"l1": 2})
    assert [(row["step"], row["value"]) for row in logged(tmp_path)] == [("1", "1"), ("2", "1"), ("3", "2"), ("4", "2")]
    assert os.listdir(tmp_path) == ["log.csv"]


def test_writing_waits_for_an_open_file_and_names_one_that_stays_open(tmp_path, windows, in_use, monkeypatch):
    path = tmp_path / "a.txt"
    in_use.add(path)
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda seconds: in_use.clear()))
    files.write_text(path, "first")

    in_use.add(path)
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda seconds: None))
    with pytest.raises(PermissionError, match=r"open in another program.*a\.txt"):
        files.write_text(path, "second")
    assert path.read_text() == "first" and os.listdir(tmp_path) == ["a.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_loaded_weights_do_not_keep_their_file_open(tmp_path):
    path = shutil.copy(BUNDLED, tmp_path / "last.safetensors")
    tensors = Checkpoint.open(path).part("model")
    assert tensors and str(path) not in Path("/proc/self/maps").read_text()


def test_a_stamp_holds_the_change_time_and_not_the_creation_time(tmp_path, windows, monkeypatch):
    def get_info(handle, kind, info, size):
        assert (kind, size) == (0, 40)
        info[:4] = [11, 22, 33, 44]

    kernel32 = SimpleNamespace(GetFileInformationByHandleEx=get_info)
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(get_osfhandle=int))
    (path := tmp_path / "a.txt").write_text("abc")
    assert files.stamp_of(path) == [3, path.stat().st_mtime_ns, 44]


@pytest.mark.parametrize(
    ("variable", "word", "quoted"),
    [
        ("PROMPT", r"C:\壁画\out", r"C:\壁画\out"),
        ("PROMPT", r"D:\Cave 220 & 221", r'"D:\Cave 220 & 221"'),
        ("PROMPT", "my out\\", r'"my out\\"'),
        ("PROMPT", "a %OS% b", '"a "^%"OS"^%" b"'),
        ("PSModulePath", "widths=8,8", '"widths=8,8"'),
        ("PSModulePath", "Li's $cans", "'Li''s $cans'"),
        ("PSModulePath", "", '""'),
        ("MSYSTEM", r"C:\out", r"'C:\out'"),
    ],
)
def test_a_suggested_command_is_quoted_for_the_users_shell(windows, monkeypatch, variable, word, quoted):
    monkeypatch.setenv(variable, "set")
    assert shell.shell_join("report", word) == f"report {quoted}"
