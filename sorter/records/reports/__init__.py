"""What a lot, a shift, a period or one item came to, for people and for programs."""
