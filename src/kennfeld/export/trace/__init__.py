"""Tracing a function on the array API into the small graph from which every format is written."""
