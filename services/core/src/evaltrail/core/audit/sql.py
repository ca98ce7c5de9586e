"""The audit trail's queries."""

from evaltrail.core.store.sql import load_queries

SQL = load_queries(__package__)
