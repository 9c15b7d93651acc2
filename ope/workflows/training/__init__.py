"""Evaluating from inside a training loop."""
