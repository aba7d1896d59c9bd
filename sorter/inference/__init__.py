"""Models, their descriptions, and the process that runs them by deadline."""
