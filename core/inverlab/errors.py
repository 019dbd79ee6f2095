"""Failures that a user can mend. Each carries the exit code of the command that meets it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InverlabError(Exception):
    """A failure whose message names the cause, so it needs no traceback."""

    exit_code = 2


class InputError(InverlabError, ValueError):
    """A rig, file, array or argument is wrong or missing."""


class InstrumentError(InverlabError):
    """An instrument is unreachable, silent, or answers wrongly."""

    exit_code = 3


class BusyError(InverlabError):
    """Another process holds the instrument."""

    exit_code = 4


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A sentence that refuses `name` and offers the nearest spelling, or else every choice."""
    choices = sorted(known)
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"Unknown {what} {name!r}. Did you mean {nearest[0]!r}?"
    return f"Unknown {what} {name!r}. The choices are: {', '.join(choices) or 'none'}."
