"""From probabilities to matches and clusters."""
