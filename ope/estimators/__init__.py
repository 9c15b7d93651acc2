"""Estimators: each names the terms that it needs of a block, and reads its results from their stats."""
