"""Progress bars, shown on standard error when it is a terminal."""

from rich import progress
from rich.console import Console


def progress_bar(*, in_bytes: bool = False, hidden: bool = False) -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=hidden or not console.is_terminal,
    )
