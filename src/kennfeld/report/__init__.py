"""Figures, and the offline HTML page that holds them."""
