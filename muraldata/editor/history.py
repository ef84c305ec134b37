"""Undo and redo, and the compressed form in which edits are kept."""

import io
from collections import deque
from dataclasses import dataclass

import numpy as np

from muraldata.editor.layers import Edit

MAX_STEPS = 500


def pack(edit: Edit) -> bytes:
    buffer = io.BytesIO()
    arrays = {f"{layer}-{row}-{column}": pixels for (layer, (row, column)), pixels in edit.items()}
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> Edit:
    edit = {}
    with np.load(io.BytesIO(packed)) as arrays:
        for name, pixels in arrays.items():
            layer, row, column = name.split("-")
            edit[layer, (int(row), int(column))] = pixels
    return edit


@dataclass(frozen=True)
class Step:
    before: bytes
    after: bytes


class History:
    def __init__(self) -> None:
        self.done: deque[Step] = deque(maxlen=MAX_STEPS)
        self.undone: list[Step] = []

    def add(self, step: Step) -> None:
        self.done.append(step)
        self.undone.clear()

    def undo(self) -> bytes | None:
        """The packed edit that takes back the last step."""
        if not self.done:
            return None
        self.undone.append(self.done.pop())
        return self.undone[-1].before

    def redo(self) -> bytes | None:
        if not self.undone:
            return None
        self.done.append(self.undone.pop())
        return self.done[-1].after
