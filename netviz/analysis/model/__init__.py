"""What a picture shows of the model itself: its layers, units, blocks and movement."""
