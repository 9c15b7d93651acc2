"""Which policy to choose, and where it gains."""
