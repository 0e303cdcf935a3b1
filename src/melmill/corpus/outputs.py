"""What melmill itself has written inside a corpus, and so is no part of it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from melmill.locations import files

LEDGER = ".melmill-"  # starts the name of an output folder's list of its files
_NO_CORPUS = f"{LEDGER}daft-exprt.json"  # its lists would pass for manifests, but it has no audio


class _Account(msgspec.Struct):
    files: dict[str, msgspec.Raw] = {}


class _Ledger(msgspec.Struct):
    """The names in what export/ledger.py describes."""

    accounts: list[_Account] = []
    sizes: dict[str, msgspec.Raw] = {}


def own_output(folder: str, ledgers: Iterable[str], is_source: bool) -> Iterator[str]:
    """The paths that a folder's ledgers list. It may hold its user's recordings too.

    An export that is itself given as the source is a corpus like any other.
    """
    for name in {_NO_CORPUS}.intersection(ledgers) if is_source else ledgers:
        with suppress(OSError, ValueError):
            ledger = msgspec.json.decode(files.read_bytes(folder + name), type=_Ledger)
            for names in (ledger.sizes, *(account.files for account in ledger.accounts)):
                yield from map(folder.__add__, names)
