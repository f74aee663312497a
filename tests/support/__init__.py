"""Real components and fakes for the tests and benchmarks."""
