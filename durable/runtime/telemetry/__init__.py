"""Spans, metrics and the fields of log records. None of them holds a payload or an error's text."""
