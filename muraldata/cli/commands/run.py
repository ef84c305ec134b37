import click

import muraldata
from muraldata.cli.common import command_named, finish


@command_named("run")
@click.argument("pipeline", metavar="PIPELINE.toml")
@click.option("--raw", metavar="DIR", help="The photographs, in place of the file's `raw`.")
@click.option("--dataset", metavar="DIR", help="The dataset folder, in place of the file's `dataset`.")
def command(pipeline: str, raw: str | None, dataset: str | None) -> None:
    """Run the steps of a TOML file that are not yet done."""
    result = muraldata.run(pipeline, raw=raw, dataset=dataset)
    next_words = () if "report" in result.steps else ("report", result.dataset)
    finish(f"Finished {', '.join(result.steps)} in {result.dataset}.", *next_words, failed=result.failed)
