from typing import Any

import muraldata
from muraldata.cli.common import by_split, command_named, dataset_argument, finish, options_from
from muraldata.dataset.settings import ExportSettings


@command_named("export")
@dataset_argument
@options_from(ExportSettings)
def command(dataset: str, **options: Any) -> None:
    """Write the samples as PNG folders for other tools.

    With .flist files as MuralNet and EdgeConnect read them, a dataset card and Croissant metadata.
    """
    counts = muraldata.export(dataset, **options)
    finish(
        f"Exported to {options['to']} ({by_split(counts)}). Its README.md describes the files.",
        "evaluate",
        "--shards",
        dataset,
        "--results",
        "THEIR_RESULTS",
    )
