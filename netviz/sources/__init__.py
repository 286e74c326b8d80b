"""Runs that come from no torch loop of the user's making: arrays, checkpoints and unedited scripts."""
