"""Tables and figures. Studies share one directory of cached runs."""
