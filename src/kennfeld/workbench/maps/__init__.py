"""The work behind the Maps view: showing and editing tables, their setup, variants and comparisons."""
