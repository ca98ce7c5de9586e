"""Langfuse's API, for its Python SDK from version 3 to 5."""
