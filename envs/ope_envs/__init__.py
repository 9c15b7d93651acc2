"""Toy environments with exact answers."""
