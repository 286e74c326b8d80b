"""Artists with a fast path for films. Anywhere else they draw the ordinary way, as true vectors."""
