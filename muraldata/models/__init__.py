"""One file per network, and checkpoints."""
