"""The web pages. They read by RPC, and their forms write through the REST API."""
