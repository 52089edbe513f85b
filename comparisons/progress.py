"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

type ProgressCallback = Callable[[int, int, str], None]
"""Takes the units completed, the units now expected in all, and a status to show beside them."""


def ignore_progress(completed: int, total: int, status: str) -> None:
    pass


def make_progress_bar(description: str, total: int, *, unit: str, show: bool) -> tqdm:
    """Return a bar that appears after two seconds, and is erased when closed. Nested bars share one line."""
    return tqdm(
        desc=description, total=total, unit=unit, disable=not show, delay=2, mininterval=0.5, leave=False, position=0
    )


@contextmanager
def track_progress(description: str, *, unit: str, show: bool) -> Iterator[ProgressCallback]:
    with make_progress_bar(description, 0, unit=unit, show=show) as bar:

        def report_progress(completed: int, total: int, status: str) -> None:
            bar.total = max(total, completed)
            bar.set_postfix_str(status, refresh=False)
            bar.update(completed - bar.n)

        yield report_progress
