from typing import Any

import click

import muraldata
from muraldata.base.messages import count
from muraldata.cli.commands.build_lines import SAMPLES_PER_SOURCE
from muraldata.cli.common import EVALUATE_WITHOUT_VGG, by_split, command_named, finish, options_from
from muraldata.dataset.settings import ImportSettings


@command_named("import")
@click.argument("source")
@click.argument("out")
@options_from(ImportSettings)
def command(source: str, out: str, **options: Any) -> None:
    """Take over a published set, with its split and its test masks.

    SOURCE holds train/, val/ and test/ (any may be missing) with images, edges and masks, or
    EdgeConnect's .flist files, or an export. Held-out pictures stay whole, and evaluate scores
    them with no other step. Lines are drawn only if the set has none.
    An option holds for the dataset until it is given again.
    """
    result = muraldata.import_dataset(source, out, **options)
    splits = result.splits
    pictures = count(sum(splits.values()), "picture")
    made = f"{out} has {pictures} ({by_split(splits)}); {result.processed:,} made or renewed."
    augment = ["augment", out, "--target", str(SAMPLES_PER_SOURCE * splits["train"])]
    if splits["test"]:
        if splits["train"]:
            made += " To train on it, run augment first."
        finish(made, "evaluate", "--shards", out, *EVALUATE_WITHOUT_VGG, failed=result.failed)
    elif splits["train"]:
        finish(made, *augment, failed=result.failed)
    else:
        finish(made, "evaluate", "--shards", out, "--split", "val", *EVALUATE_WITHOUT_VGG, failed=result.failed)
