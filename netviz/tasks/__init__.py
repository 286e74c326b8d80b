"""Built-in data sets and the one loop that trains on them."""
