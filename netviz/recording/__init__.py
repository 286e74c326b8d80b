"""Watching a training loop."""
