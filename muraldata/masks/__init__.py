"""Mask generators, the reader of users' masks, and ratio buckets."""
