"""From tables as they were read to tables that can be modelled: combined, aligned in time, averaged."""
