"""`evaluate`, its options, and the one evaluator that every workflow calls."""
