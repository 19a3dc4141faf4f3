"""Converts files to clean frames, with subpackages for formats, columns and time."""
