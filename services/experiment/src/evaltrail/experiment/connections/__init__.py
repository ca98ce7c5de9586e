"""A project's connections to model providers: one entity."""
