"""Reading a table as an ECU does. The arithmetic is in `core`, whose formulas look tables up too."""

from kennfeld.core.lookup import hats, look_up

__all__ = ["hats", "look_up"]
