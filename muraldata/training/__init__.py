"""Losses, one recipe per model, and the one training loop."""
