"""Keys and random streams that depend only on what they are for, never on worker count or order."""

import hashlib
import json

import numpy as np


def key_of(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def rng_for(*parts: object) -> np.random.Generator:
    return np.random.default_rng(int(key_of(*parts), 16))
