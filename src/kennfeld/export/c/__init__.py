"""C99 for an ECU, written from a traced graph."""
