"""The base models of the ensemble, which users list in `members`."""
