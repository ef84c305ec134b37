"""Restoring a damaged scan at its own size, and the record of what was changed."""
