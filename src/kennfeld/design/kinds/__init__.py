"""How each kind of design places its runs."""
