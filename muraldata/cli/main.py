"""The `muraldata` command, and the one place where errors become messages and exit statuses."""

import atexit
import errno
import gc
import importlib
import logging
import os
import pkgutil
import re
import sys
import textwrap
from typing import Any

import click
from tqdm import tqdm

import muraldata
from muraldata.base.errors import MuralError, SettingError, is_out_of_memory
from muraldata.base.messages import log, printable
from muraldata.cli import commands

EXIT_FAILED = 1
EXIT_BAD_USAGE = 2
EXIT_INTERRUPTED = 130
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PYTHON_NAME = re.compile(r"(?<!\S)[a-z0-9]+(_[a-z0-9]+)+(?=[.,]?(\s|$))")
# What saves memory, by the option that a command must have for it.
_MEMORY_ADVICE = {
    "jobs": "fewer --jobs",
    "batch_size": "a smaller --batch-size",
    "accumulate": "a higher --accumulate",
    "crop": "a smaller --crop",
    "size": "a smaller --size",
}


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(printable(record.getMessage()), file=sys.stderr)  # which keeps clear of progress bars


def _describe_os_error(error: OSError) -> str:
    message = f"{error.strerror or error}."
    if error.filename:
        message = f"{error.filename}: {message}"
    if error.errno in _DISK_FULL:
        message += " Make room, and the same command will finish the job."
    return message


def _describe_memory_error(error: Exception, command: click.Command) -> str:
    cause: BaseException = error
    while isinstance(cause, MuralError) and cause.__context__:  # such as "damaged", said of a file that did not fit
        cause = cause.__context__
    detail = textwrap.shorten(str(cause), width=200) or type(cause).__name__
    options = {parameter.name for parameter in command.params}
    remedies = [remedy for option, remedy in _MEMORY_ADVICE.items() if option in options]
    if "CUDA" in str(cause):
        remedies.append("--device cpu")
    advice = "Close other programs"
    if remedies:
        advice += f", or try {' or '.join(remedies)}"
    return f"Out of memory ({detail}). {advice}."


def _with_flags(message: str, command: click.Command) -> str:
    """Settings name themselves as in Python, such as batch_size, where this user has typed --batch-size."""
    flags = {option.name: option.opts[-1] for option in command.params if isinstance(option, click.Option)}
    return _PYTHON_NAME.sub(lambda name: flags.get(name[0], name[0]), message)


class _Group(click.Group):
    def _describe(self, error: Exception, ctx: click.Context) -> str | None:
        """None for an error that is a fault of ours, or that click deals with."""
        if isinstance(error, click.ClickException | click.exceptions.Exit | BrokenPipeError):
            return None
        command = self.commands.get(ctx.invoked_subcommand or "", self)
        if is_out_of_memory(error):
            return _describe_memory_error(error, command)
        if isinstance(error, SettingError):
            return _with_flags(str(error), command)
        if isinstance(error, MuralError):
            return str(error)
        if isinstance(error, OSError):
            return _describe_os_error(error)
        return None

    def invoke(self, ctx: click.Context) -> Any:
        handler = _StderrHandler()
        log.addHandler(handler)
        is_first_rank = os.environ.get("RANK", "0") == "0"
        log.setLevel(logging.INFO if is_first_rank else logging.ERROR)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            log.error("Stopped. The same command goes on from here.")
            ctx.exit(EXIT_INTERRUPTED)
        except Exception as error:
            message = self._describe(error, ctx)
            if message is None:
                raise
            log.error("Error: %s", message)
            ctx.exit(EXIT_BAD_USAGE if isinstance(error, SettingError) else EXIT_FAILED)
        finally:
            log.removeHandler(handler)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(muraldata.__version__, prog_name="muraldata")
def main() -> None:
    """Turn mural photographs into an inpainting dataset, train on it, and restore damaged murals.

    \b
    To see it work:        muraldata demo
    To restore a scan:     muraldata restore scan.tif --mask damage.png -o restored.tif
    To train your own:     muraldata build-lines raw/ out/
                           muraldata augment --target 75072
                           muraldata train --shards out/ --model lite --perceptual none
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then takes huge pages, and so far fewer page faults
    atexit.register(gc.freeze)  # the last garbage collections would spend 0.3 s on PyTorch's modules


for _module in pkgutil.iter_modules(commands.__path__):
    main.add_command(importlib.import_module(f"{commands.__name__}.{_module.name}").command)
