"""The `muraldata` command, and the one place where errors become messages and exit statuses."""

import errno
import importlib
import logging
import os
import pkgutil
import re
import sys
from typing import Any

import click
from tqdm import tqdm

import muraldata
from muraldata.base.errors import MuralError, SettingError
from muraldata.base.messages import log
from muraldata.cli import commands

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # File names are text, never commands to the terminal.
        tqdm.write(_CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], record.getMessage()), file=sys.stderr)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        log.addHandler(handler := _Messages())
        log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
        try:
            return super().invoke(ctx)
        except MuralError as error:
            log.error("Error: %s", error)
            ctx.exit(2 if isinstance(error, SettingError) else 1)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = " Make room, and the same command will finish the job." if full else ""
            log.error(
                "Error: %s%s.%s", f"{error.filename}: " if error.filename else "", error.strerror or error, advice
            )
            ctx.exit(1)
        except KeyboardInterrupt:
            log.error("Stopped. The same command goes on from here.")
            ctx.exit(130)
        finally:
            log.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(muraldata.__version__, prog_name="muraldata")
def main() -> None:
    """Turn mural photographs into an inpainting dataset, train on it, and restore damaged murals.

    \b
    To see it work:        muraldata demo
    To restore a scan:     muraldata restore scan.tif --mask damage.png -o restored.tif
    To train your own:     muraldata build-lines raw/ out/
                           muraldata augment --target 75072
                           muraldata train --shards out/
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then takes huge pages, and so far fewer page faults


for _module in pkgutil.iter_modules(commands.__path__):
    main.add_command(importlib.import_module(f"{commands.__name__}.{_module.name}").command)
