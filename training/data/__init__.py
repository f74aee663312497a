"""Finds labelled recordings, keeps their splits apart, and turns them into features."""
