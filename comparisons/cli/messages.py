"""Text for the terminal."""

import re
from dataclasses import fields

lazy import pandas as pd

from comparisons.cli.options import OPTION_GROUPS

_UNGROUPED_OPTIONS = ("target", "out", "test", "train", "seed", "keep", "scheduler", "overwrite")


def format_flags(text: str) -> str:
    """Rewrite each parameter name in backticks as its flag, if it has one.

    >>> format_flags("`label_end` requires `time`; see `fit`.")
    '--label-end requires --time; see `fit`.'
    """
    names = {*_UNGROUPED_OPTIONS, *(field.name for group in OPTION_GROUPS for field in fields(group))}
    return re.sub(r"`(\w+)`", lambda match: f"--{match[1].replace('_', '-')}" if match[1] in names else match[0], text)


def summarize_verification(checks: pd.DataFrame) -> str:
    return f"Simulation agrees with {(checks['verdict'] == 'agrees').sum()} of {len(checks)} checks of the formulas."
