"""The terminal: messages, progress and signals.

Messages name arguments, as in `overwrite=True`. The command line spells those as flags.
"""

import contextlib
import contextvars
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

# A request to stop, and a closed terminal.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

spelling: contextvars.ContextVar[Callable[[str], str]] = contextvars.ContextVar("spelling", default=str)


def spelled(text: str) -> str:
    return spelling.get()(text)


def say(text: str, warning: bool = False) -> None:
    """Prints a line. Letters that the terminal's encoding lacks become escapes."""
    stream = sys.stderr if warning else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(spelled(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def arguments(values: Mapping[str, Any]) -> str:
    """Arguments as a message names them."""
    return " ".join(f"`{name}={value!r}`" for name, value in values.items())


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Handles these signals for a while, but for any that is ignored, as SIGHUP is under `nohup`."""
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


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
