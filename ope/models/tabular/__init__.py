"""A model of discrete observations and actions, made from counts."""
