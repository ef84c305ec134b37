from typing import Any

import muraldata
from muraldata.cli.common import command_named, dataset_argument, finish, options_from
from muraldata.dataset.settings import BuildMasksSettings


@command_named("masks")
@dataset_argument
@options_from(BuildMasksSettings)
def command(dataset: str, **options: Any) -> None:
    """Generate or import the masks that stand for damage.

    They replace the dataset's masks, sorted into six buckets by the share of the picture that
    they hide. White is the hole. DATASET defaults to out.
    An option holds for the dataset until it is given again.
    """
    result = muraldata.build_masks(dataset, **options)
    counts = ", ".join(f"{number:,} of {bucket} %" for bucket, number in result.counts.items())
    finish(f"{dataset} has its masks: {counts}.", "report", dataset, failed=result.failed)
