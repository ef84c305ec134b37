"""The six ratio buckets, by measured hole share: (0.01, 0.1], (0.1, 0.2] ... (0.5, 0.6]."""

BUCKETS = {
    "1-10": (0.01, 0.1),
    "10-20": (0.1, 0.2),
    "20-30": (0.2, 0.3),
    "30-40": (0.3, 0.4),
    "40-50": (0.4, 0.5),
    "50-60": (0.5, 0.6),
}


def bucket_of(hole_share: float) -> str | None:
    for name, (low, high) in BUCKETS.items():
        if low < hole_share <= high:
            return name
    return None
