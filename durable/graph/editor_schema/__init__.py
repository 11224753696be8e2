"""The format as JSON Schema, for editors and visual builders. Validation never reads it."""
