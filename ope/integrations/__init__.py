"""Bridges to training libraries. Each module imports its library, and nothing else in `ope` does."""
