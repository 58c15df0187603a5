"""The summary image: one page that a radiologist reads in a few seconds."""
