"""The dataset folder: sources, splits, augmentation, shards, loader and export."""
