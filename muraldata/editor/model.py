"""The Restorer, loaded when it is first needed, with a memory of the windows that its network has filled.

The memory makes it cheap to check a fill that a stroke may have changed, to undo, and to export.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from muraldata.editor.settings import EditSettings
from muraldata.models.plugins import load_plugins

if TYPE_CHECKING:
    from muraldata.models.inpainter import Inpainter
    from muraldata.restoration.restorer import Restorer

CACHE_BYTES = 200_000_000


class _CachedInpainter:
    def __init__(self, model: "Inpainter") -> None:
        self._model = model
        self._results: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def inpaint(
        self, images: Sequence[np.ndarray], masks: Sequence[np.ndarray], guides: Sequence[np.ndarray], *, smooth: bool
    ) -> np.ndarray:
        digest = hashlib.sha256(repr((images[0].shape, smooth)).encode())
        for layer in (*images, *masks, *guides):
            digest.update(layer.tobytes())
        key = digest.digest()
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key].copy()
        result = self._model.inpaint(images, masks, guides, smooth=smooth)
        with self._lock:
            if key not in self._results:
                self._results[key] = result.copy()
                self._bytes += result.nbytes
            while self._bytes > CACHE_BYTES:
                self._bytes -= self._results.popitem(last=False)[1].nbytes
        return result


class Model:
    def __init__(self, settings: EditSettings) -> None:
        self._settings = settings
        self._restorer: Restorer | None = None

    def restorer(self) -> "Restorer":
        """The first call takes seconds, for PyTorch."""
        if self._restorer is None:
            from muraldata.restoration.restorer import Restorer

            settings = self._settings
            load_plugins(settings.plugin)
            restorer = Restorer(settings.checkpoint, settings.device, jobs=settings.jobs)
            restorer.model = cast("Inpainter", _CachedInpainter(restorer.model))
            self._restorer = restorer
        return self._restorer
