"""What is kept of each picture to recognise its copies and crops: SIFT features and a small grey copy."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.files import write_bytes
from muraldata.imaging.layers import resized

# SIFT doubles its input, so at half size it sees the picture's own pixels.
WORKING_SCALE, MIN_AREA_PX, MAX_AREA_PX = 0.5, 208**2, 1100**2
PIXELS_PER_FEATURE, MIN_FEATURES = 200, 200
# The descriptor of a mirrored patch: the rows of its 4 x 4 cells and the sense of its 8 directions are reversed.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8) % 8].ravel()
_HEADER = struct.Struct("<3I")


@dataclass(frozen=True)
class Fingerprint:
    grey: np.ndarray
    points: np.ndarray  # N x 4 float32: x, y, size, angle in degrees
    descriptors: np.ndarray  # N x 128 uint8

    def unit_descriptors(self) -> np.ndarray:
        """RootSIFT: unit vectors whose dot product is the Hellinger similarity."""
        values = self.descriptors.astype(np.float32)
        return np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-6))


def fingerprint_of(image: np.ndarray) -> Fingerprint:
    area = image.shape[0] * image.shape[1]
    scale = min(1, math.sqrt(min(max(area * WORKING_SCALE**2, MIN_AREA_PX), MAX_AREA_PX) / area))
    grey = resized(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), *(max(1, round(s * scale)) for s in image.shape[:2]))
    grey = cv2.normalize(grey, grey.copy(), 0, 255, cv2.NORM_MINMAX)  # faded walls need features too
    sift = cv2.SIFT.create(max(MIN_FEATURES, grey.size // PIXELS_PER_FEATURE), 3, 0.02, 10, 1.6, cv2.CV_8U, True)
    keypoints, descriptors = sift.detectAndCompute(grey, None)
    points = np.array([(*k.pt, k.size, k.angle) for k in keypoints], np.float32).reshape(-1, 4)
    order = np.lexsort(points.T)
    return Fingerprint(grey, points[order], descriptors[order] if keypoints else np.empty((0, 128), np.uint8))


def fingerprint_path(dataset: Path, image_sha256: str) -> Path:
    return dataset / ".fingerprints" / f"{image_sha256[:24]}.v1"


def write_fingerprint(path: Path, image: np.ndarray) -> None:
    found = fingerprint_of(image)
    header = _HEADER.pack(len(found.points), *found.grey.shape)
    write_bytes(path, header + found.points.tobytes() + found.descriptors.tobytes() + found.grey.tobytes())


def read_fingerprint(path: Path) -> Fingerprint:
    data = path.read_bytes()
    number, height, width = _HEADER.unpack_from(data)
    points, descriptors, grey = np.split(
        np.frombuffer(data, np.uint8, offset=_HEADER.size), [16 * number, 144 * number]
    )
    return Fingerprint(
        grey.reshape(height, width), points.view(np.float32).reshape(-1, 4), descriptors.reshape(-1, 128)
    )
