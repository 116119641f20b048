"""Following measurements: which constants adapt, and the recursive least squares that moves them."""
