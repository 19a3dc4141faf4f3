"""Locates, converts and splits the benchmark data."""
