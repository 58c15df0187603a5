"""Breast cancer risk from published equations."""
