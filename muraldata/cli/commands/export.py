from typing import Any

import muraldata
from muraldata.cli.common import EVALUATE_WITHOUT_VGG, by_split, command_named, dataset_argument, finish, options_from
from muraldata.dataset.settings import ExportSettings


@command_named("export")
@dataset_argument
@options_from(ExportSettings)
def command(dataset: str, **options: Any) -> None:
    """Write the samples as PNG folders for other tools.

    With .flist files as MuralNet and EdgeConnect read them, a dataset card and Croissant metadata.
    --name and --license hold for the dataset, and --only for the folder, until they are given again.
    """
    to = options.pop("to", None)  # the function says so if it is missing
    counts = muraldata.export(dataset, to=to, **options)
    made = f"Exported to {to} ({by_split(counts)}). Its README.md describes the files."
    finish(made, "evaluate", "--shards", dataset, "--results", "THEIR_RESULTS", *EVALUATE_WITHOUT_VGG)
