"""The cross-vendor texture ensemble of Lauritzen et al."""
