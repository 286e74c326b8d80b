"""Reading what was measured inside a model."""
