"""Sequence networks: the TCN and the ConvLSTM, their training, and the search for their shape."""
