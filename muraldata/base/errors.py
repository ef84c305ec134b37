"""Errors that the user can put right. The command line prints them without a traceback."""

import errno
import re

# PyTorch, CUDA, OpenCV and libvips raise their general error classes, so only the message tells.
_ALLOCATION_FAILED = re.compile(
    r"out of memory|can't allocate memory|cannot allocate memory|not enough memory|insufficient memory"
    r"|bad_alloc|ALLOC_FAILED|is killed by signal: Killed",
    re.IGNORECASE,
)


class MuralError(Exception):
    """Bad input or a missing step (exit status 1). The message says what to do."""


class SettingError(MuralError, ValueError):
    """An unknown option, or a value out of range (exit status 2)."""


def is_out_of_memory(error: BaseException) -> bool:
    """True if an allocation failed, in this error or in one that it was raised to replace."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError):
        if error.errno == errno.ENOMEM:
            return True
    elif not isinstance(error, MuralError) and _ALLOCATION_FAILED.search(str(error)):
        return True
    return error.__context__ is not None and is_out_of_memory(error.__context__)
