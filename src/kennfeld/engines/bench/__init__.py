"""What a test bench adds to an engine: noise, load control, and rules for spark and lambda."""
