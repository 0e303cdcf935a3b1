"""The errors that users meet. Each message names the thing, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class MelmillError(Exception):
    """Something that the user can put right. The command prints it without a traceback."""

    partly_done = False  # true if it stopped work that had already changed something


class SettingError(MelmillError, ValueError):
    """An unknown name, or a value that a setting or argument cannot take."""


class ClipError(MelmillError, ValueError):
    """One clip cannot be used. A build lists it and goes on.

    `cause` is a short fixed phrase that failures are grouped by ("cut off"); `detail` gives the rest.
    """

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


class CorpusError(MelmillError):
    """The source as a whole cannot be read."""


class StoreError(MelmillError):
    """A store cannot be opened or changed as asked."""


class DamageError(StoreError):
    """Stored bytes are missing or do not match their checksum."""


class MissingValueError(StoreError, KeyError):
    """The store has no such clip, or no current value of that feature for it."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class RemoteError(MelmillError):
    """Object storage cannot be reached, or refuses."""


class MissingObjectError(RemoteError):
    """There is no object at a URL."""


class ChangedObjectError(RemoteError):
    """An object is no longer of the version that was asked for."""


class MissingExtraError(MelmillError, ImportError):
    """An optional dependency is not installed."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a mistyped name, with the nearest known one or else all of them."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {name!r}; " + (f"choose from {', '.join(names)}" if names else "there are none")
