"""Training of the texture ensemble."""
