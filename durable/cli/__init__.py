"""The `durable` command. It is thin over `Client`, and has no rule of its own."""

from durable.cli.command import main

__all__ = ["main"]
