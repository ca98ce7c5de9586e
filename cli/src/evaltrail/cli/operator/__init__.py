"""The commands that work on a whole installation: rebuild, verify, backup and restore."""
