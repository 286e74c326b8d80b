"""The scene that follows one example through a network: a diagram beside pages of its numbers."""
