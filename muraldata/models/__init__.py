"""The model registry, the built-in networks, and checkpoints."""
