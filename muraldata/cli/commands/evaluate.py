from typing import Any

import click

import muraldata
from muraldata.cli.common import command_named, finish, options_from, shards_option
from muraldata.evaluation.settings import EvaluateSettings


@command_named("evaluate")
@shards_option
@click.option(
    "--checkpoint",
    "checkpoints",
    multiple=True,
    metavar="[NAME=]FILE",
    help="A model to score; repeat for more. Default: bundled, unless --results is given.",
)
@options_from(EvaluateSettings)
def command(shards: str, checkpoints: tuple[str, ...], **options: Any) -> None:
    """Score models on the dataset's fixed test pairs.

    The table goes to standard output, with OpenCV's Telea fill as a baseline. Scores are kept,
    so a rerun computes only those of new methods.
    """
    from muraldata.evaluation.table import as_text

    scores = muraldata.evaluate(shards, checkpoints, **options)
    click.echo(as_text(scores))
    finish("Scored. The report shows plots and pictures of these results.", "report", shards)
