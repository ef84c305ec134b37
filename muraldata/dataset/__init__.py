"""The dataset folder: its sources, its samples, their storage, and sharing them."""
