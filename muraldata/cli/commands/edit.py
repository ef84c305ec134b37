from typing import Any

import click

import muraldata
from muraldata.base.messages import count
from muraldata.cli.common import command_named, finish, options_from
from muraldata.editor.settings import EditSettings


@command_named("edit")
@click.argument("path", metavar="SCAN|FOLDER|DATASET")
@options_from(EditSettings)
def command(path: str, **options: Any) -> None:
    """Mark damage, draw lines and see the result, in your browser.

    The layers are PNG files that `restore` reads, and are saved as you work. The scan is never written.
    In a dataset you edit its own drawings and damage masks, which the next `augment` uses.
    """
    results = muraldata.edit(path, **options)
    finish(f"The editor has stopped. The layers are saved, and you exported {count(len(results), 'picture')}.")
