"""Errors, settings, atomic files, seeds, devices, the parallel map and weight files."""
