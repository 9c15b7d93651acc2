"""Estimators side by side, where the truth is known."""
