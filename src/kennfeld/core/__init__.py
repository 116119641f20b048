"""What every other package shares: data, maps, the boundary, expressions, errors and files."""
