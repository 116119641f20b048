"""Gaussian processes: their tuning and posterior, and the model of an onset."""
