"""What is kept of each picture to recognise its copies and crops: SIFT features and a small grey copy."""

import math
import os
import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.files import write_bytes
from muraldata.dataset.storage.manifest import FINGERPRINTS
from muraldata.imaging.layers import resized

WORKING_SCALE = 0.5  # SIFT doubles its input, so at half size it sees the picture's own pixels
MIN_AREA_PX = 208**2
MAX_AREA_PX = 1100**2
PIXELS_PER_FEATURE = 200
MIN_FEATURES = 200
CONTRAST_THRESHOLD = 0.02  # half of SIFT's usual one, for faded walls
DESCRIPTOR_LENGTH = 128
# The descriptor of a mirrored patch: the rows of its 4 x 4 cells and the sense of its 8 directions are reversed.
MIRRORED = np.arange(DESCRIPTOR_LENGTH).reshape(4, 4, 8)[::-1, :, -np.arange(8) % 8].ravel()

# A file holds this header (features, height, width), then the points, the descriptors and the grey copy.
_HEADER = struct.Struct("<3I")
_POINT_BYTES = 16


@dataclass(frozen=True)
class Fingerprint:
    grey: np.ndarray  # (h, w) uint8
    points: np.ndarray  # (N, 4) float32: x, y, size, angle in degrees
    descriptors: np.ndarray  # (N, 128) uint8

    def unit_descriptors(self) -> np.ndarray:
        """RootSIFT: unit vectors whose dot product is the Hellinger similarity."""
        values = self.descriptors.astype(np.float32)
        return np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-6))


def small_grey(image: np.ndarray) -> np.ndarray:
    """The picture at the working scale, with its contrast stretched."""
    height, width = image.shape[:2]
    area = height * width
    working_area = min(max(area * WORKING_SCALE**2, MIN_AREA_PX), MAX_AREA_PX)
    scale = min(1, math.sqrt(working_area / area))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = resized(grey, max(1, round(height * scale)), max(1, round(width * scale)))
    return cv2.normalize(grey, grey.copy(), 0, 255, cv2.NORM_MINMAX)


def fingerprint_of(image: np.ndarray) -> Fingerprint:
    grey = small_grey(image)
    sift = cv2.SIFT.create(
        nfeatures=max(MIN_FEATURES, grey.size // PIXELS_PER_FEATURE),
        nOctaveLayers=3,
        contrastThreshold=CONTRAST_THRESHOLD,
        edgeThreshold=10,
        sigma=1.6,
        descriptorType=cv2.CV_8U,
        enable_precise_upscale=True,
    )
    keypoints, descriptors = sift.detectAndCompute(grey, None)
    if not keypoints:
        return Fingerprint(grey, np.empty((0, 4), np.float32), np.empty((0, DESCRIPTOR_LENGTH), np.uint8))
    points = np.array([(*keypoint.pt, keypoint.size, keypoint.angle) for keypoint in keypoints], np.float32)
    order = np.lexsort(points.T)  # OpenCV's own order depends on its threads
    return Fingerprint(grey, points[order], descriptors[order])


def fingerprint_path(dataset: Path, image_sha256: str) -> Path:
    return dataset / FINGERPRINTS / f"{image_sha256[:24]}.v1"


def write_fingerprint(path: Path, image: np.ndarray) -> None:
    found = fingerprint_of(image)
    header = _HEADER.pack(len(found.points), *found.grey.shape)
    write_bytes(path, header + found.points.tobytes() + found.descriptors.tobytes() + found.grey.tobytes())


def is_whole_fingerprint(path: Path) -> bool:
    """False if the file is missing, empty or cut."""
    try:
        with path.open("rb", buffering=0) as file:
            features, height, width = _HEADER.unpack(file.read(_HEADER.size))
            size = os.fstat(file.fileno()).st_size
    except (FileNotFoundError, struct.error):
        return False
    return height > 0 and size == _HEADER.size + features * (_POINT_BYTES + DESCRIPTOR_LENGTH) + height * width


def read_fingerprint(path: Path) -> Fingerprint:
    data = path.read_bytes()
    features, height, width = _HEADER.unpack_from(data)
    body = np.frombuffer(data, np.uint8, offset=_HEADER.size)
    points, descriptors, grey = np.split(body, np.cumsum([features * _POINT_BYTES, features * DESCRIPTOR_LENGTH]))
    return Fingerprint(
        grey=grey.reshape(height, width),
        points=points.view(np.float32).reshape(-1, 4),
        descriptors=descriptors.reshape(-1, DESCRIPTOR_LENGTH),
    )
