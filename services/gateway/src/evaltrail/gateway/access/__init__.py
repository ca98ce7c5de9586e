"""Projects and keys: one entity, which every service folds in memory."""
