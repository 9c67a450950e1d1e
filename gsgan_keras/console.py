"""What users are told. Messages name arguments, as in `overwrite=True`; the command line shows them as flags."""

import contextvars
import sys
from collections.abc import Callable

spelling: contextvars.ContextVar[Callable[[str], str]] = contextvars.ContextVar("spelling", default=str)


def spelled(text: str) -> str:
    return spelling.get()(text)


def say(text: str, warning: bool = False) -> None:
    print(spelled(text), file=sys.stderr if warning else sys.stdout, flush=True)
