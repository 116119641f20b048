"""What the measured runs show: main effects, drift, and the sensitivity of a model."""
