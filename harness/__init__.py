"""What the tests and the benchmarks share: a real stack, and a fake model provider."""
