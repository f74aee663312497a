"""Scenes at a bedside, made of a split's clips in rooms that training never saw."""
