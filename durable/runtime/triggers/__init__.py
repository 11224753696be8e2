"""Starting instances from events, schedules and webhooks."""
