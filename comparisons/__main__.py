"""The entry point of ``python -m comparisons`` and of the ``edlcheck`` script."""

import sys

from comparisons.cli.process import run

if __name__ == "__main__":
    sys.exit(run())
