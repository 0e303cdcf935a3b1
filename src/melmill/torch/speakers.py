"""The numbers that speakers have in batches."""

from collections.abc import Sequence

from melmill.store.view import Store

NO_SPEAKER = -1  # an embedding refuses it, where 0 would train another's row


class Speakers:
    """Each store numbers its own, and several stores take turns, so that one's growth moves none of another's.

    Equal names in two stores are two people, unless both are selections from one store.
    """

    def __init__(self, stores: Sequence[Store]) -> None:
        tables = {store.path: store.speaker_table for store in stores}
        ids = {
            path: {name: number * len(tables) + turn for number, name in enumerate(table)}
            for turn, (path, table) in enumerate(tables.items())
        }
        self._ids = [ids[store.path] for store in stores]

    def id_of(self, name: str | None, store: int) -> int:
        return NO_SPEAKER if name is None else self._ids[store].get(name, NO_SPEAKER)

    def table(self) -> list[str | None]:
        """The name that has each id. It is None for the turns of a store that has run out of speakers."""
        names = {id: name for ids in self._ids for name, id in ids.items()}
        return [names.get(id) for id in range(max(names, default=-1) + 1)]
