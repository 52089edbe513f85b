"""Argument parsing, and the mapping from exceptions to exit statuses."""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
lazy from importlib.metadata import version

from cyclopts import App, CycloptsError

from comparisons.cli import commands
from comparisons.cli.demo import run_demo
from comparisons.cli.messages import format_flags
from comparisons.errors import CacheWarning, InputError, LeakWarning

EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130

_COMMANDS: dict[str, Callable[..., int | None]] = {
    "demo": run_demo,
    "compare": commands.run_compare,
    "audit": commands.run_audit,
    "sweep": commands.run_sweep,
    "predict": commands.run_predict,
    "verify": commands.run_verify,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Return 0, or 1 if a formula disagrees, 2 for invalid input and 130 for Ctrl-C."""
    arguments = _attach_negative_lists(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LeakWarning)  # it is printed with the result
            warnings.simplefilter("ignore", CacheWarning)  # saving the result then fails with the same cause
            # This module warns of compilation cache entries that cannot be read or written, and compiles anyway.
            warnings.filterwarnings("ignore", category=UserWarning, module=r"jax\._src\.compiler$")
            return _build_app()(arguments, print_error=False, exit_on_error=False) or 0
    except (InputError, CycloptsError) as error:
        message = " ".join([*str(error).split(), *getattr(error, "__notes__", ())])
        print(f"edlcheck: {format_flags(message)}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt as interrupt:
        print("\nedlcheck: stopped.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return EXIT_INTERRUPTED


def _build_app() -> App:
    app = App(
        name="edlcheck",
        help="Check whether an evidential network's uncertainty can be trusted.",
        version=lambda: version("edlcheck"),
        help_format="plaintext",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for index, (name, command) in enumerate(_COMMANDS.items()):
        app.command(command, name=name, sort_key=index)
    return app


def _attach_negative_lists(arguments: Sequence[str]) -> list[str]:
    """Rewrite ``--classes -1,1`` as ``--classes=-1,1``, so that the list is not parsed as an option."""
    attached: list[str] = []
    for argument in arguments:
        if attached and re.fullmatch(r"--[\w-]+", attached[-1]) and re.match(r"-\.?\d.*,", argument):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached
