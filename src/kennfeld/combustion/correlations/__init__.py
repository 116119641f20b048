"""The physics family: the state of the charge, the correlations, and the fit of their constants."""
