"""What went wrong in a training: one check for each kind of finding."""
