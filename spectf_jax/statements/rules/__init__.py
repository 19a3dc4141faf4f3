"""The local reader: a grammar over the lexicons in `text/lexicons`, which needs no model."""
