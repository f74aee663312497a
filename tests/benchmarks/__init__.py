"""Measurements. Each runs as `python -m tests.benchmarks.NAME`; script/long runs them all."""
