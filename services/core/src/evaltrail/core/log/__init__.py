"""The source of truth: journal and content streams on NATS JetStream."""
