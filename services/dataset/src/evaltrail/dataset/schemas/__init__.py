"""JSON Schemas for items."""
