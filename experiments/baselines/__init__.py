"""Comparison models. Each file names its class `MODEL` and its training `SETTINGS`."""
