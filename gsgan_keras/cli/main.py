"""Parses the command line, runs a command, and turns mistakes into one line."""

import ast
import contextlib
import functools
import importlib.metadata
import os
import re
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import flagfiles
from gsgan_keras.errors import UserError, look_up

COMMANDS = {
    "train": "Train a GAN or a StarGAN, or resume a run.",
    "sample": "Draw images from a GAN.",
    "project": "Find the latents that come nearest to photos.",
    "translate": "Edit photos with a StarGAN.",
    "evaluate": "Score a run or a set of images against real ones.",
    "export": "Write a run's generator for sharing, TF Serving, TFLite or ONNX.",
    "compare": "Tabulate and plot the scores of several runs.",
}
_HELP = {"-h", "--help", "-help", "--helpfull", "help"}


def _overview() -> str:
    lines = [f"  {name:10} {summary}" for name, summary in COMMANDS.items()]
    return "\n".join(
        [
            "Usage: gsgan COMMAND [--flag=value ...], or gsgan --version",
            "",
            *lines,
            "",
            "`gsgan COMMAND --help` lists its flags.",
        ]
    )


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    lines = [
        command.__doc__ or "",
        "  --flagfile=FILE\n      Read flags from a file, or from a config of ours by name. Later flags win.",
    ]
    groups = values.flags_by_module_dict()
    for title, group in groups.items():
        lines += [f"\n{title}:"] * (len(groups) > 1)
        for flag in group:
            default = str(flag.default_as_str).strip("'")
            text = flag.help + ("" if flag.default in (None, "", [], False) else f" Default: {default}.")
            lines.append(f"  --{'[no]' * flag.boolean}{flag.name}")
            lines.append(textwrap.indent(textwrap.fill(_as_flags(text), 94), " " * 6))
    return "\n".join(lines)


def _flags_of(name: str) -> tuple[ModuleType, flags.FlagValues]:
    command, values = importlib.import_module(f"gsgan_keras.cli.{name}"), flags.FlagValues()
    command.define_flags(values)
    return command, values


@functools.cache
def _all_flags() -> set[str]:
    return {flag for name in COMMANDS for flag in _flags_of(name)[1]}


def _as_flags(text: str) -> str:
    """A message with its arguments spelled as flags: `overwrite=True` is --overwrite."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups("True")
        if name not in _all_flags():
            return match[0]
        with contextlib.suppress(ValueError, SyntaxError):  # Or it is a placeholder, such as STEP.
            value = ast.literal_eval(value)
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no{name}"
        text = ",".join(value) if isinstance(value, tuple) else str(value)
        return f"--{name}={subprocess.list2cmdline([text]) if os.name == 'nt' else shlex.quote(text)}"

    return re.sub(r"""`(\w+)(?:=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^`]*))?`""", flag, text)


def _parse(name: str, arguments: Sequence[str]) -> tuple[flags.FlagValues, list[str]]:
    _, values = _flags_of(name)
    try:
        return values, values([name, *arguments])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('. ')}. See `gsgan {name} --help`.") from None


def _note_overridden(name: str, arguments: Sequence[str], values: flags.FlagValues) -> None:
    """The last flag wins, as in absl. That is easy to miss when the last is in a file."""
    typed, _ = _parse(name, flagfiles.expand(arguments, read=False))
    if lost := [
        each for each in typed if typed[each].present and typed[each].serialize() != values[each].serialize()
    ]:
        now = ", ".join(values[each].serialize() for each in lost)
        console.say(
            f"The flagfile overrides {', '.join(typed[each].serialize() for each in lost)} with {now}. "
            "To keep your own flags, put them after --flagfile.",
            warning=True,
        )


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in _HELP:
        print(_overview())
        return
    if "--version" in arguments:
        print("gsgan-keras", importlib.metadata.version("gsgan-keras"))
        return
    name, *arguments = arguments
    look_up("command", name, COMMANDS)
    command, values = _flags_of(name)
    if _HELP.intersection(each for each in arguments if each.startswith("-")):
        print(_help(command, values))
        return
    values, positional = _parse(name, flagfiles.expand(arguments))
    _note_overridden(name, arguments, values)
    if getattr(command, "TAKES_PATHS", False):
        command.run(values, positional)
    elif positional:
        raise UserError(
            f"Unexpected {positional[0]!r}. Write flags as --name=value, and quote values with spaces."
        )
    else:
        command.run(values)


def main(arguments: Sequence[str]) -> int:
    """Runs `gsgan` with these arguments, and returns its exit status."""
    with contextlib.ExitStack() as stack:
        stack.callback(console.spelling.reset, console.spelling.set(_as_flags))
        # As an exception, a signal lets a command remove its unfinished files.
        stack.enter_context(console.handling(console.STOP_SIGNALS, lambda number, _: sys.exit(128 + number)))
        return _status(arguments)


def _status(arguments: Sequence[str]) -> int:
    try:
        _dispatch(arguments)
    except MemoryError:
        console.say(
            "gsgan: Out of memory. Ask for fewer or smaller images, or narrower networks.", warning=True
        )
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit.
        return 141
    except (UserError, OSError) as error:
        message = (
            f"{error.filename}: {error.strerror}."
            if isinstance(error, OSError) and error.filename
            else str(error)
        )
        with contextlib.suppress(OSError):  # The terminal may be what failed.
            console.say(" ".join(["gsgan:", *message.splitlines()]), warning=True)
        return 1
    return 0
