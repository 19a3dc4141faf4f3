"""Target transforms, which remove an effect from a context and restore it in a forecast."""
