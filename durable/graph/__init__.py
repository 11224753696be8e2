"""The graph format: its models, values, paths, durations, conditions and validation."""
