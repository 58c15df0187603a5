"""A cohort in, a model bundle or an evaluation out."""
