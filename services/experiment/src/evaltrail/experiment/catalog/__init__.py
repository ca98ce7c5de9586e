"""A project's list of experiments: one entity, which settles names and run numbers."""
