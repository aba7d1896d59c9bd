"""Device and link interfaces, and the processes that read devices."""
