"""Runs the command line, as `python -m ash3demu`."""

from ash3demu.cli import main

main(prog_name="ash3demu")
