"""What users are told. Messages name arguments, as in `overwrite=True`; the command line shows them as flags."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator

spelling: contextvars.ContextVar[Callable[[str], str]] = contextvars.ContextVar("spelling", default=str)


def spelled(text: str) -> str:
    return spelling.get()(text)


def say(text: str, warning: bool = False) -> None:
    print(spelled(text), file=sys.stderr if warning else sys.stdout, flush=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of a title, the number done and the total. A terminal gets a bar from its first call."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    terminal, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=terminal, transient=True, redirect_stdout=False)
    task, shown = bar.add_task(""), terminal.is_terminal

    def show(title: str, done: int, total: int) -> None:
        if shown:
            bar.update(task, description=title, completed=done, total=total)
            bar.start()

    try:
        yield show
    finally:
        bar.live.stop()
