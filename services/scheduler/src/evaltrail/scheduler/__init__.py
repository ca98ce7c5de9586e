"""The scheduler service: schedules, their firings and their alerts."""
