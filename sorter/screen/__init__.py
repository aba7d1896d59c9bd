"""The operator's page and the HTTP API, in a process of their own."""
