"""The package version. It is part of every result's provenance."""

__version__ = "0.2.0"
