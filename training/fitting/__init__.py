"""The network, its targets, and the loop that fits it."""
