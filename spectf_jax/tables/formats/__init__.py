"""File formats: readers, header detection and writers."""
