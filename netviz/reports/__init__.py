"""Runs as documents: an HTML page and a PowerPoint deck."""
