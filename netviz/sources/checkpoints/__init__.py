"""A run from a training that has ended."""
