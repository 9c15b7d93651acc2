"""How uneven the weights are, and what that means for the user."""
