"""Entities as text for a language model."""
