"""Learning a model's layers and their connections."""
