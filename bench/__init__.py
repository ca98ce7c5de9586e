"""Benchmarks. Each checks its result as it times it."""
