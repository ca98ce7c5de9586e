"""The local stack: NATS, PostgreSQL and the services, as children of one process."""
