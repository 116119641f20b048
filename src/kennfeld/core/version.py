"""The package version. It is part of every cache key and every result's provenance."""

__version__ = "0.1.0"
