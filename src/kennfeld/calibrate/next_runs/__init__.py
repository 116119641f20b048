"""The runs to measure next."""
