"""Every estimator, model and interval, written slowly and plainly. Nothing here imports `ope`."""
