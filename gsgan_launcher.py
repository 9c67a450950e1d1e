"""The entry point of the `gsgan` command.

Importing `gsgan_keras` loads Keras and its backend, which takes seconds, so that saved models can be
opened straight away. While a command runs it doesn't, and `--help` and mistyped flags answer at once.
"""

import sys

running = False


def main(*command: str) -> None:
    global running
    running = True
    from gsgan_keras.cli.main import main as run

    sys.exit(run([*command, *sys.argv[1:]]))
