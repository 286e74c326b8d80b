"""PowerPoint decks, from a blank presentation or added to a copy of the user's own."""

SLIDES = ("film", "early-late", "curves", "findings", "verdict")
"""A report's slides in their usual order. They are here so that a name is checked without python-pptx."""
