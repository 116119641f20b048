"""What every other package shares: data, maps, units, formulas, errors, files and the cache."""
