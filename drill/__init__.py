"""Seeded faults under a mixed load, checked against what was acknowledged."""
