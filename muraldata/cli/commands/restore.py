from typing import Any

import click

import muraldata
from muraldata.base.messages import count
from muraldata.cli.common import command_named, finish, options_from
from muraldata.restoration.settings import RestoreSettings


@command_named("restore")
@click.argument("image")
@click.option(
    "--mask",
    required=True,
    multiple=True,
    metavar="MASK",
    help="The damage, painted on black or on transparency, or as LabelMe or COCO JSON. Repeat it to join several.",
)
@click.option("--lines", metavar="LINES", help="A painter's drawing: all of the picture, or only the missing strokes.")
@click.option(
    "--hints", metavar="HINTS", help="Dabs on transparency, each the colour of the outlined region around it."
)
@click.option("-o", "--output", required=True, metavar="OUTPUT", help="A .png or .tif file, or a folder.")
@options_from(RestoreSettings)
def command(image: str, mask: tuple[str, ...], lines: str | None, output: str, **options: Any) -> None:
    """Fill the damaged parts of a scan, and change nothing else.

    IMAGE, MASK, LINES and HINTS are files, or folders paired by name. Beside the result go the mask,
    the drawing, the fill alone, a before-and-after sheet and a record of how it was made.
    """
    result = muraldata.restore(image, mask, output, lines=lines, **options)
    number = len(result.outputs)
    made = f"Wrote {result.outputs[0]}." if number == 1 else f"Wrote {count(number, 'picture')} in {output}."
    if result.outputs and not lines and options.get("lines_mode") != "none":
        step = "correct the .lines-draft.png" if options.get("draft") else "complete the .lines.png"
        made += f"\nNext: {step} drawing inside the holes, and run again with --lines."
    finish(made, failed=result.failed)
