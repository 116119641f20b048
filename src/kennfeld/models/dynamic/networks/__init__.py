"""Networks with a memory: filter banks, state-space models, TCNs and ConvLSTMs, and their training."""
