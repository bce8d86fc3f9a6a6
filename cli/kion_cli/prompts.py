"""Questions that a command asks in the terminal."""

import signal

import typer


def confirm(question: str) -> bool:
    # Under the SIGINT handler that Polars installs, a prompt ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return typer.confirm(question, err=True)
