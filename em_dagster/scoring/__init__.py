"""Scoring: from each candidate pair's evidence to the probability that it is a match."""
