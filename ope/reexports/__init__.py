"""What users need of the other two packages, for `ope` to offer under its own name."""
