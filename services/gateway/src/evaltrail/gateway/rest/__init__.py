"""REST, translated to gRPC as the protos declare."""
