"""Multilayer perceptrons: their arithmetic, second-order training, uncertainty and architecture search."""
