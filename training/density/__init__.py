"""Fitting the network that tells dense tissue, fat and muscle apart."""
