"""Turns clean clips into what a bedside microphone hears."""
