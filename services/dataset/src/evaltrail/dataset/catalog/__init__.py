"""A project's list of datasets: one entity, which settles their names."""
