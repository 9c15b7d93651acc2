"""A model of any observations, made by regression."""
