"""The command line."""

from bayesda.cli.entry import main

__all__ = ["main"]
