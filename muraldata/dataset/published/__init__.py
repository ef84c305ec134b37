"""Importing published sets as they are: their own split, drawings and test masks."""
