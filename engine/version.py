"""The product's name and version, as results and bundles record them."""

NAME = "breastrisk"
VERSION = "0.1.0"
