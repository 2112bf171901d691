"""The command line. Each command parses, calls and prints; heavy imports wait until it runs."""

from ash3demu.cli.commands import main

__all__ = ["main"]
