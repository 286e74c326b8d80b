"""What a run is; writing, reading and validating it."""
