"""The virtual engines: their constants, their files, and the `Engine` that runs their equations."""
