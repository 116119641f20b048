"""The cycle simulation. Importing any module here loads JAX."""
