"""Networks and their layers: arrays in, arrays out."""
