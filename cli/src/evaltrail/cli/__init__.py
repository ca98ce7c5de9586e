"""The evaltrail command."""
