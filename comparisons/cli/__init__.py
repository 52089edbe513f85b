"""The command line: it parses arguments, calls a study and prints the result."""

lazy from comparisons.cli.application import main

__all__ = ["main"]
