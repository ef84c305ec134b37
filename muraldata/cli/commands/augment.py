from typing import Any

import muraldata
from muraldata.base.messages import count
from muraldata.cli.common import TRAIN_WITHOUT_VGG, by_split, command_named, dataset_argument, finish, options_from
from muraldata.dataset.settings import AugmentSettings


@command_named("augment")
@dataset_argument
@options_from(AugmentSettings)
def command(dataset: str, **options: Any) -> None:
    """Cut training samples from the pictures and their drawings.

    Each sample is a rotated, cropped, mirrored and recoloured view. Also writes fixed validation
    and test crops, and masks if there are none. DATASET defaults to out.
    An option holds for the dataset until it is given again.
    """
    result = muraldata.augment(dataset, **options)
    made = f"{dataset} has its samples ({by_split(result.samples)}); {count(result.written, 'shard')} written."
    finish(made, "train", "--shards", dataset, *TRAIN_WITHOUT_VGG)
