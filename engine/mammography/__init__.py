"""Mammograms: views, breast mask, density and texture."""
