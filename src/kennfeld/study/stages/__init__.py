"""One module for each section of the study file: its settings, its stages and their results."""
