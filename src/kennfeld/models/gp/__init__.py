"""Gaussian processes: covariance, tuning and posterior, and the latent process that models an onset."""
