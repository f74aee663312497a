"""Wire and disk compatibility with the released versions."""
