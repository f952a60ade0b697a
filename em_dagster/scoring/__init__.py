"""Evidence for each candidate pair, and the probability that it is a match."""
