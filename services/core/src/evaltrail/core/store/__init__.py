"""Entities: commands that append to the log, and the tables projected from it."""
