"""Making a log, by running a policy or by recording the user's own loop."""
