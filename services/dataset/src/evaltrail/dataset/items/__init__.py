"""A dataset's items and versions: one entity for each dataset."""
