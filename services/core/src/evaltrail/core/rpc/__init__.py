"""Serving and calling gRPC, and knowing who is calling."""
