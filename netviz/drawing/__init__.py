"""Scenes and their panels."""
