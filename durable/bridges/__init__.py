"""Glue for optional packages. `durable` imports none of these modules by itself."""
