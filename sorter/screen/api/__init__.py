"""The HTTP API. Each route names the right that it needs, by the type of its visitor."""
