import click

import muraldata
from muraldata.cli.common import dataset_argument, finish


@click.command("report")
@dataset_argument
@click.option("-o", "--output", metavar="FILE", help="Default: report.html in the dataset folder.")
def command(dataset: str, output: str | None) -> None:
    """Show a dataset and its latest scores on one HTML page."""
    finish(f"Wrote {muraldata.write_report(dataset, output)}. Open it in a browser.")
