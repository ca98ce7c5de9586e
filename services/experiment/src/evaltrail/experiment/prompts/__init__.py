"""Prompts: saved versions, templates, and what is asked about an item."""
