"""Scenes in time: pacing, the one frame loop and the encoders."""
