"""How bad it could be: guarantees, tails, and wrong probabilities."""
