"""PowerPoint decks, from a blank presentation or added to a copy of the user's own."""
