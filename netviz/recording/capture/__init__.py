"""Following a training loop: its steps, and the snapshots of them."""
