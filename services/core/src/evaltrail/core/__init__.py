"""What every service shares: the log, the command loop, callers, settings and telemetry."""
