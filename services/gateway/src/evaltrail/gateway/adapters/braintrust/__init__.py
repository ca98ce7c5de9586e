"""Braintrust's API, for its Python SDK."""
