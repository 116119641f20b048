"""From cylinder pressure to work, heat release and burn angles."""
