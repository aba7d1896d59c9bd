"""Models of photos: the default, and the plain networks."""
