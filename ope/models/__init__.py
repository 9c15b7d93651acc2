"""Models fitted to a log, or given with it: of the target's values, and of the logging policy."""
