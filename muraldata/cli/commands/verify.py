from typing import Any

import muraldata
from muraldata.cli.common import command_named, dataset_argument, finish, options_from
from muraldata.dataset.settings import VerifySettings


@command_named("verify")
@dataset_argument
@options_from(VerifySettings)
def command(dataset: str, **options: Any) -> None:
    """Check a dataset for damaged files and split overlaps."""
    if problems := muraldata.verify(dataset, **options):
        advice = "Delete any damaged file that is not an edit of yours, then run build-lines or import, and augment."
        if all(cause.startswith("split overlap") for cause in problems.values()):
            advice = "Its files are whole, but scores on paintings that are in two splits will be too good."
        finish(f"{dataset} is not sound. {advice}", failed=problems)
    finish(f"{dataset} is sound: every file matches its hash, and no painting is in two splits.", "report", dataset)
