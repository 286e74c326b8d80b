"""Evaluating examples as training goes on."""
