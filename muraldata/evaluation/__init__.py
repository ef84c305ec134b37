"""Metrics and the table that compares restorers."""
