"""The shards as a PyTorch dataset."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from muraldata.base.files import PathLike
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pair, Pairs

_NO_EPOCH = -1


def as_item(pair: Pair) -> dict[str, Any]:
    layers = {name: torch.from_numpy(getattr(pair, name).view(np.uint8)[None]) for name in ("lines", "sketch", "mask")}
    image = torch.from_numpy(np.ascontiguousarray(pair.image.transpose(2, 0, 1)))
    return {"image": image, **layers, "source": pair.source, "bucket": pair.bucket}


class ShardDataset(Dataset[dict[str, Any]]):
    """A split of a dataset, as a map-style dataset that is safe with any kind of worker process.

    An item is a dict: `image` is (3, H, W) uint8; `lines`, `sketch` and `mask` are (1, H, W) uint8, with 1 for line
    and hole; `source` names the photograph, and `bucket` the hole share.

    A training sample gets another mask each time it is read, the same with any number of workers.
    Call `set_epoch` to choose those masks yourself, as when resuming or training on several machines.

    Args:
        dataset: A folder with samples, from `augment`.
        split: "train", "val" or "test".
        buckets: The hole shares to take masks from, such as ["10-20", "20-30"]. Default: all six.
    """

    def __init__(
        self, dataset: PathLike = DEFAULT_DATASET, split: str = "train", buckets: Iterable[str] | None = None
    ) -> None:
        self.pairs = Pairs(Manifest.load(dataset), split, buckets)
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
        return as_item(self.pairs.pair(index, epoch))
