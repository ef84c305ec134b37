"""Files that are either whole or absent, and folders with one writer at a time."""

import errno
import hashlib
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError

PathLike = str | os.PathLike[str]
PARTIAL_PREFIX = ".muraldata-partial-"
LOCK_NAME = ".muraldata-lock"
REPLACE_WAITS_S = (0.01, 0.05, 0.2, 0.5, 1, 2)
WINDOWS_FILE_BASIC_INFO = 0  # five 64-bit fields: the times of creation, access, writing and change, and attributes


def replace_file(source: Path, target: Path) -> None:
    """`os.replace`. Windows refuses it while either file is open, as it briefly is in a virus scanner or a reader."""
    if sys.platform == "win32":
        for seconds in REPLACE_WAITS_S:
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(seconds)
        advice = "It is open in another program, or read-only. Close it, and run the command again"
        raise PermissionError(errno.EACCES, advice, str(target))
    os.replace(source, target)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def existing_file(path: PathLike, what: str) -> Path:
    if not Path(path).is_file():
        raise MuralError(f"There is no {what} at {path}.")
    return Path(path)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    # A file name that is not valid UTF-8 holds lone surrogates; escaped, they are still valid JSON.
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, advice: str) -> dict[str, Any]:
    """A JSON object that muraldata wrote. If it is damaged, the error ends with `advice` on how to mend that."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise MuralError(f"{path} is empty or damaged. {advice}")
    return content


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _change_time(path: Path, stat: os.stat_result) -> int:
    """When the file last changed in any way. On Windows `st_ctime` is when it was created, so the system is asked."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        info = (ctypes.c_int64 * 5)()
        with suppress(OSError), open(path, "rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            get_info = ctypes.windll.kernel32.GetFileInformationByHandleEx
            get_info(handle, WINDOWS_FILE_BASIC_INFO, info, ctypes.sizeof(info))
        _, _, _, changed, _ = info
        if changed:  # FAT keeps no such time
            return changed
    return stat.st_ctime_ns


def stamp_of(path: Path) -> list[int] | None:
    """What changes whenever a file does, so that a rerun need not hash it. None if there is no file."""
    try:
        stat = os.stat(path)
    except FileNotFoundError:
        return None
    # The change time catches a replacement of equal size by a tool that keeps the modification time.
    return [stat.st_size, stat.st_mtime_ns, _change_time(path, stat)]


def require_space(folder: Path, needed_bytes: float, advice: str = "") -> None:
    free = shutil.disk_usage(folder).free
    if needed_bytes > free:
        raise MuralError(
            f"This needs about {needed_bytes / 1e9:.2f} GB in {folder}, and {free / 1e9:.2f} GB is free. "
            f"Make room{advice}."
        )


def _remove_partials(folder: Path) -> None:
    for parent, folders, names in os.walk(folder):
        if LOCK_NAME in names and Path(parent) != folder:
            folders.clear()  # a training run, say, with a writer of its own
            continue
        for name in names:
            if name.startswith(PARTIAL_PREFIX):
                Path(parent, name).unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer, and clear away what a killed writer left half done."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_NAME)  # held by the kernel, so it dies with the process
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise MuralError(f"Another muraldata command is working in {folder}. Wait for it to end.") from None
    try:
        _remove_partials(folder)
        yield
        _remove_partials(folder)  # a cluster's worker may have died, and another have done its task
    finally:
        lock.release()
