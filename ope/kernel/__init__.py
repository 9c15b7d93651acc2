"""How it is fast: blocks of episodes, weights that cannot overflow, sums that merge, and the two passes."""
