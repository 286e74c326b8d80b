"""Hearing what a training loop does, with nothing patched and nothing put on its objects."""
