"""Errors, limits, files, and the array helpers that every stage uses."""
