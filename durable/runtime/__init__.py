"""Units of work: advance an instance, run an attempt, look for its events, commit."""
