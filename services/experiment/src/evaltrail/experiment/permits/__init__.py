"""Holding a connection's concurrency and rate across all workers."""
