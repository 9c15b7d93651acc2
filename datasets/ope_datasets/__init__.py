"""The log format: checks, readers, writers, the recorder and sample logs. `ope` offers its public names."""
