"""Measuring what goes on inside a model while the probe passes through it."""
