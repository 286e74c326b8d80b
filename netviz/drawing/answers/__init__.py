"""The panels of the probe's answers."""
