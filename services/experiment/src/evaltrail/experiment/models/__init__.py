"""Calling a model or an agent once: the wire formats, the prices and the secrets."""
