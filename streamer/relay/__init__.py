"""The output to a nurse-call system."""
