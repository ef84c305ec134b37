from typing import Any

import click

import muraldata
from muraldata.cli.common import command_named, finish, options_from
from muraldata.workflows.settings import DEFAULT_DEMO, DemoSettings


@command_named("demo")
@click.argument("folder", metavar="[DIR]", default=DEFAULT_DEMO)
@options_from(DemoSettings)
def command(folder: str, **options: Any) -> None:
    """Run the whole chain on synthetic paintings, offline. DIR defaults to demo."""
    picture = muraldata.demo(folder, **options)
    finish(f"Done. Look at {picture}, and at report.html beside it.", "build-lines", "YOUR_PHOTOGRAPHS", "out")
