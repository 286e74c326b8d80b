"""The whole model in one picture: the `map` and `depth` panels."""
