"""The group method of data handling: networks of polynomial neurons, and their equations."""
