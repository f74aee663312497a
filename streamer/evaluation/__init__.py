"""Scores a bed's alerts against labelled recordings, for `tonewatch evaluate` and for training."""
