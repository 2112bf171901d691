"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class Ash3demuError(Exception):
    """A failure with a known cause. The command line prints it and exits 1."""


class InputError(Ash3demuError):
    """Bad input. The command line prints it and exits 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them if none is near."""
    names = list(known)
    near = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(names)}."


def one_of(word: str, known: Iterable[str], what: str) -> Any:
    """The known word that was meant, in any case. Any other is refused, as a `what`."""
    spelt = word.strip().lower().replace("_", "-")
    if spelt not in known:
        raise InputError(f"There is no {what} '{word}'. {suggest(spelt, known)}")
    return spelt
