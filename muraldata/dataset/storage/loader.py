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


def as_item(pair: Pair) -> dict[str, Any]:
    layers = {name: torch.from_numpy(getattr(pair, name).view(np.uint8)[None]) for name in ("lines", "sketch", "mask")}
    image = torch.from_numpy(np.ascontiguousarray(pair.image.transpose(2, 0, 1)))
    return {"image": image, **layers, "source": pair.source, "bucket": pair.bucket}


class ShardDataset(Dataset[dict[str, Any]]):
    """Items are dicts: `image` (3 x H x W uint8), `lines`, `sketch`, `mask` (1 x H x W, 0 or 1), `source`, `bucket`.

    A training sample gets another mask each time it is read, the same with any number of workers.
    Call `set_epoch` to choose those masks yourself, as when resuming or training on several machines.
    """

    def __init__(
        self, dataset: PathLike = DEFAULT_DATASET, split: str = "train", buckets: Iterable[str] | None = None
    ) -> None:
        self.pairs = Pairs(Manifest.load(dataset), split, buckets)
        # In shared memory, so that the workers of every epoch see it: each item's reads, then the chosen epoch.
        self._epochs = torch.zeros(len(self.pairs) + 1, dtype=torch.int32).share_memory_()
        self._epochs[-1] = -1

    def __len__(self) -> int:
        return len(self.pairs)

    def set_epoch(self, epoch: int) -> None:
        self._epochs[-1] = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        index, epochs = range(len(self))[index], self._epochs.numpy()
        epoch = int(epochs[index] if epochs[-1] < 0 else epochs[-1])
        epochs[index] += 1
        return as_item(self.pairs.pair(index, epoch))
