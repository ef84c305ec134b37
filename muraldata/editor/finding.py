"""Proposing damage from the user's dabs, and carrying what was learnt on to the next picture."""

import math
import threading

import numpy as np

from muraldata.editor.cells import whole
from muraldata.editor.document import Document
from muraldata.editor.layers import DAMAGE_DAB, SOUND_DAB
from muraldata.editor.proposals import Proposal
from muraldata.finding.detector import DamageDetector
from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, extent

WHOLE_PICTURE_PIXELS = 2_000_000  # in a larger picture, only what is in view is proposed
VIEW_PIXELS = 1_000_000  # and a wider view than this is proposed at a reduced size until it is accepted


class Finder:
    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs
        self._earlier = DamageDetector()  # from the pictures before this one
        self._detector = self._earlier
        self._rim_px = 0
        self._lock = threading.Lock()

    def leave_picture(self) -> None:
        with self._lock:
            self._earlier = self._detector

    def forget(self, document: Document) -> None:
        """Clear the dabs, and what was learnt from other pictures."""
        with self._lock, document.lock:
            self._earlier = self._detector = DamageDetector()
            layers = document.layers
            document.commit(layers.painting("dabs", whole(layers.shape), layers.painted["dabs"] != 0, 0))
            document.propose(None)

    def _dabs(self, document: Document) -> tuple[np.ndarray, np.ndarray]:
        dabs = document.layers.painted["dabs"]
        return dabs == DAMAGE_DAB, dabs == SOUND_DAB

    def _find(self, document: Document, dabs: tuple[np.ndarray, np.ndarray], box: Box, reduction: int) -> Proposal:
        found = self._detector.find(document.srgb, *dabs, region=box, reduction=reduction, jobs=self._jobs)
        found = dilate(found, round(self._rim_px / reduction))
        _, sound = dabs
        for excluded in (sound, document.layers.damage, document.scan.no_data):
            if excluded is not None:
                found = found & ~excluded[box][::reduction, ::reduction]
        return Proposal("found", box, found, reduction)

    def propose(self, document: Document, view: Box, rim_px: int) -> str | None:
        """A proposal needs dabs of both kinds, here or on an earlier picture. Returns a kind that is missing."""
        with self._lock:
            self._rim_px = rim_px
            self._detector = self._earlier
            damaged, sound = dabs = self._dabs(document)
            has_dabs = damaged.any(), sound.any()
            if not (all(has_dabs) or self._earlier.is_trained):
                document.propose(None)
                return "sound-dab" if has_dabs[0] else "damage-dab"
            if any(has_dabs):
                self._detector = self._earlier.learn(document.srgb, damaged, sound, jobs=self._jobs)
            if damaged.size <= WHOLE_PICTURE_PIXELS:
                document.propose(self._find(document, dabs, whole(damaged.shape), reduction=1))
            else:
                halvings = math.ceil(math.log(math.prod(extent(view)) / VIEW_PIXELS, 4))
                document.propose(self._find(document, dabs, view, reduction=2 ** max(halvings, 0)))
            return None

    def at_full_size(self, document: Document, proposal: Proposal) -> Proposal:
        if proposal.reduction == 1:
            return proposal
        with self._lock:
            return self._find(document, self._dabs(document), proposal.box, reduction=1)
