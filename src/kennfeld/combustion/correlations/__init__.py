"""The physics family: the state of the charge, and the correlations."""
