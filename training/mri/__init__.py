"""Training of the MRI networks."""
