"""Arize Phoenix, the peer that Evaltrail is timed beside."""
