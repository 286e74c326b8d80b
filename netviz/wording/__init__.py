"""The facts of `analysis` as sentences, the same in every picture, page and deck."""
