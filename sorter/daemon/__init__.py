"""The control process: link, supervision and control socket around the core."""
