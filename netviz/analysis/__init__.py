"""What a run shows, apart from how it is drawn."""
