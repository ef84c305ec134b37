"""The library versions that records and manifests state."""

from importlib.metadata import PackageNotFoundError, version


def library_versions(*packages: str) -> dict[str, str]:
    found = {}
    for package in ("muraldata", "numpy", "opencv-python-headless", *packages):
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # installed under another name, as conda does with OpenCV
            found[package] = "unknown"
    return found
