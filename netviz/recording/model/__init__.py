"""The user's model: finding its weights, and running it without touching it."""
