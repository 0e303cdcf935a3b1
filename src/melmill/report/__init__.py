"""One self-contained HTML page in which to see and hear a store."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from melmill import __version__
from melmill.errors import MissingValueError, SettingError
from melmill.files import atomic_file
from melmill.remote import Url, local
from melmill.report.choice import choose
from melmill.report.exhibits import draw
from melmill.report.listing import full_size, listing
from melmill.report.overview import overview
from melmill.report.page import encode, page
from melmill.store.reader import open_built
from melmill.store.view import Store
from melmill.suspects import rank_suspects
from melmill.suspects.evidence import Evidence

MOST_BYTES = 19_000_000
_OVERVIEW_BYTES = 1_500_000  # with the most speakers and failures that it names


class Written(NamedTuple):
    path: Path
    size: int  # bytes
    clips: int
    suspects: int  # clips with at least one finding


def report(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    clips: str | Sequence[str] = (),
    where: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Written:
    """Write a store's report.

    Parameters
    ----------
    store
        The store's folder.
    out
        The file to write, or a folder for it. By default it is `STORE-report.html` in the working directory.
    clips
        Ids to draw and play, beside the suspects and a sample of ordinary clips.
    where
        Report only on the clips for which this SQL condition is true. They are still judged against the whole store.
    progress
        Called with the number of clips drawn and the number to draw.
    """
    opened = open_built(store).select(where=where)
    path = _destination(opened.path, out)
    asked = _positions(opened, [clips] if isinstance(clips, str) else clips, where)
    evidence = Evidence(opened)
    suspects = rank_suspects(evidence, opened)
    spare = MOST_BYTES - _OVERVIEW_BYTES - full_size(opened, suspects)
    choice = choose(opened, suspects, asked, fill=spare > 0)
    exhibits = draw(opened, evidence, choice, spare, progress)
    pitch = evidence.pitch[0][opened.index_rows]
    data = {"version": __version__, "overview": overview(opened, suspects, pitch) | {"where": where}}
    # Clips that were asked for are extra, so that they never push out the rest.
    room = MOST_BYTES - len(encode([data, [exhibit for exhibit in exhibits.values() if exhibit.role != "asked"]]))
    table = listing(opened, suspects, pitch, list(exhibits), room)
    html = page(data | {"clips": table, "exhibits": list(exhibits.values())})
    with atomic_file(path) as file:
        file.write(html)
    return Written(path, len(html), len(opened), len({suspect.id for suspect in suspects}))


def _destination(place: Path | Url, out: str | os.PathLike[str] | None) -> Path:
    store = Path(place).resolve()
    name = f"{store.name}-report.html"
    if out is None:
        return store.parent / name if Path.cwd().is_relative_to(store) else Path(name)
    path = local(out, "give -o a file on this machine")
    path = path / name if path.is_dir() else path
    if path.resolve().is_relative_to(store):
        raise SettingError(f"{path} is inside the store, which holds only its own files; choose another place with -o")
    if path.exists() and not path.is_file():
        raise SettingError(f"{path} is not an ordinary file; give -o the name of one")
    return path


def _positions(store: Store, ids: Sequence[str], where: str | None) -> list[int]:
    for id in ids:
        if id not in store:
            left_out = store.failures + store.skipped
            reason = next((f"it was left out: {failure.reason}" for failure in left_out if failure.id == id), None)
            example = f"ids look like {store.ids[0]!r}" if len(store) else "the store is empty"
            among = "" if where is None else f" that passes {where!r}"
            raise MissingValueError(f"{store.path} has no clip {id!r}{among}; {reason or example}")
    return [store.ids.index(id) for id in dict.fromkeys(ids)]
