"""Sends results to each destination, by C-STORE or STOW-RS."""

from node.delivery.courier import Courier, check

__all__ = ["Courier", "check"]
