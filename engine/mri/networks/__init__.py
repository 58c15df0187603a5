"""The three networks of Hirsch et al.: segmenter, diagnostic network and one-year risk network."""
