"""From the rows of a file to one new version."""
