"""Bi-encoders, cross-encoders and their training."""
