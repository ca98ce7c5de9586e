"""The audit trail: the services' journals, merged by time."""
