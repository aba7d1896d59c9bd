"""What install.sh runs. It needs nothing but the standard library."""
