"""SpecTF+: target transforms around a stacked ensemble of base models."""
