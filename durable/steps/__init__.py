"""The handler API, the catalogue of step types, and the built-in steps that have handlers."""
