"""Choosing among kinds of model, and averaging them."""
