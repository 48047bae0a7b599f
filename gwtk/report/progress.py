"""A progress bar on stderr."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def track_progress[T](items: Iterable[T], description: str, total: int, *, show: bool) -> Iterator[T]:
    """Yield the items, with a transient progress bar if `show` is true and stderr is a terminal."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not (show and console.is_terminal)) as progress:
        yield from progress.track(items, total, description=description)
