"""The gateway: REST, the merged audit trail, and who may enter."""
