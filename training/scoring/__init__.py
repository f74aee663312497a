"""Measures a model through the real analyzer and the real alert rules."""
