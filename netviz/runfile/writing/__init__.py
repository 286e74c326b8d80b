"""Writing a run as it happens."""
