"""Curves and maps fitted to scattered data, alone or inside a formula."""
