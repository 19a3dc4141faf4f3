"""Errors, intervals and the verdict on text."""
