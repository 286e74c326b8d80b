"""The panels beside the network."""
