"""Other products' APIs, translated into our RPCs so that their SDKs work unchanged."""
