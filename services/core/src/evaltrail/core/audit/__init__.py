"""A service's part of the audit trail. Values are worked out when asked for, and never stored."""
