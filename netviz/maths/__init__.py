"""Forward, backward, finite differences and scoring answers, in NumPy."""
