"""What the pylon and GenTL drivers share: GenICam features, and a camera set up through them."""
