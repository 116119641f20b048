"""The report's sections, each named after its section of the study file."""
