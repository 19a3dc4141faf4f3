"""Expands a config into runs, scores them and stores their results."""
