"""The shards as a PyTorch dataset."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from muraldata.base.files import PathLike
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pair, pair_name
from muraldata.dataset.storage.whole_pairs import open_pairs

_NO_EPOCH = -1
_TWO_TONE_LAYERS = ("lines", "sketch", "mask", "valid")


def as_item(pair: Pair, name: str) -> dict[str, Any]:
    layers = {layer: torch.from_numpy(getattr(pair, layer).view(np.uint8)[None]) for layer in _TWO_TONE_LAYERS}
    image = torch.from_numpy(np.ascontiguousarray(pair.image.transpose(2, 0, 1)))
    return {"image": image, **layers, "name": name, "source": pair.source, "bucket": pair.bucket}


class ShardDataset(Dataset[dict[str, Any]]):
    """A split of a dataset, as a map-style dataset that is safe with any kind of worker process.

    An item is a dict: `image` is (3, H, W) uint8; `lines`, `sketch` and `mask` are (1, H, W) uint8, with 1 for line
    and hole; `source` names the photograph, and `bucket` the hole share. `valid` is (1, H, W) uint8, and 0 where the
    photograph itself is damaged: hide those pixels from the model too. No hole and no line lies on them.
    `name` is the item's own. For validation and test it is the one under which `evaluate --results` finds a result.

    A training sample gets another mask each time it is read, the same with any number of workers.
    Call `set_epoch` to choose those masks yourself, as when resuming or training on several machines.

    Args:
        dataset: A folder with samples, from `augment` or `import_dataset`. The latter's held-out pictures are whole.
        split: "train", "val" or "test".
        buckets: The hole shares to take masks from, such as ["10-20", "20-30"]. Default: all six.
    """

    def __init__(
        self, dataset: PathLike = DEFAULT_DATASET, split: str = "train", buckets: Iterable[str] | None = None
    ) -> None:
        self.pairs = open_pairs(Manifest.load(dataset), split, buckets)
        # In shared memory, so that the workers of every epoch see them.
        self._times_read = torch.zeros(len(self.pairs), dtype=torch.int32).share_memory_()
        self._epoch = torch.tensor(_NO_EPOCH).share_memory_()

    def __len__(self) -> int:
        return len(self.pairs)

    def set_epoch(self, epoch: int) -> None:
        """From now on, give each training sample the mask of this epoch."""
        self._epoch.fill_(epoch)

    def __getitem__(self, index: int) -> dict[str, Any]:
        times_read = self._times_read.numpy()  # NumPy indexes faster
        epoch = int(self._epoch)
        if epoch == _NO_EPOCH:
            epoch = int(times_read[index])
        times_read[index] += 1
        pair = self.pairs.pair(index, epoch)
        if self.pairs.split == "train":
            return as_item(pair, f"{pair.source}_{pair.variant:05d}")
        return as_item(pair, pair_name(pair))
