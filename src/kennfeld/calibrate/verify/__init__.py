"""Results checked against the bench, or against a simulator."""
