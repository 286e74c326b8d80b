"""Finding out, by trial passes, how a probe goes through the model and what its outputs mean."""
