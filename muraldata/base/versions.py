"""The versions of muraldata and its libraries, for records, manifests and kept results."""

import functools
import hashlib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


def library_versions(*packages: str) -> dict[str, str]:
    found = {}
    for package in ("muraldata", "numpy", "opencv-python-headless", *packages):
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # installed under another name, as conda does with OpenCV
            found[package] = "unknown"
    return found


@functools.cache
def code_key() -> str:
    """A hash of muraldata's source. Unlike the version, it changes when a researcher edits a model in a clone."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
