"""Turning what is heard of a loop into curves: its loss, its accuracy and its evaluations."""
