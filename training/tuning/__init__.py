"""Fits the alert rules to a network, and finds the sounds that still mislead it."""
