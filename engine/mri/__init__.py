"""Breast MRI: phases, kinetics, regions of concern and one-year risk."""
