"""What all kinds of model share: training data, the regressor interface, and held-out errors."""
