"""A dataset's past: versions, labels, diffs, restoring, and one item's history."""
