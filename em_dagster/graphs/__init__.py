"""Aligning two graphs in collective rounds, by what their edges say."""
