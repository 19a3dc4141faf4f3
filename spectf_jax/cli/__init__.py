"""The `spectf` command-line interface."""
