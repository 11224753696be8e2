"""The rows by which events, schedules and webhooks start instances."""
