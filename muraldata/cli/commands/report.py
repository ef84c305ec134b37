import click

import muraldata
from muraldata.cli.common import command_named, dataset_argument, finish


@command_named("report")
@dataset_argument
@click.option("-o", "--output", metavar="FILE", help="Default: report.html in the dataset folder.")
def command(dataset: str, output: str | None) -> None:
    """Show a dataset and its scores on one HTML page."""
    page = muraldata.write_report(dataset, output)
    finish(f"Wrote {page}. Open it in a browser.")
