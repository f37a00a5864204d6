"""Progress bars for long steps."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track

_console = Console(stderr=True)


def tracked[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    """The items, with a bar and the time left while they are worked through. Only a terminal gets the bar."""
    if not (description and _console.is_terminal):
        return items
    return track(items, description, console=_console, transient=True)
