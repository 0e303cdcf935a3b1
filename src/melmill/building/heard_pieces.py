"""For `--cut text`: what the stages that cut a recording into pieces and recognise them have stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from melmill.corpus.clip import Clip
from melmill.corpus.seconds import span_id
from melmill.errors import ClipError
from melmill.features.columns import digest
from melmill.features.cuts.spans import Cuts, Span
from melmill.features.cuts.text import Heard
from melmill.store.folder import is_store
from melmill.store.index import index_files
from melmill.store.records import key_of
from melmill.store.stages import CUTS
from melmill.store.view import Store

HEARD = "heard_details"
_ROWS = 1 << 16  # of the level, read at a time


class HeardPieces:
    """The `Hearing` of two stages. A cluster's workers open them for themselves."""

    def __init__(self, recordings: Path, pieces: Path) -> None:
        self._recordings, self._pieces = recordings, pieces
        self._open: dict[Path, tuple[object, Store]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_open": {}}

    def digest(self, recording: Clip) -> Any:
        try:
            store = self._having(self._recordings, recording.id, CUTS)
            [record] = store.index.records(store.index.rows_of(np.array([key_of(recording.id)])))
            return digest(self.heard(recording), [record.values[name].checksums for name in ("voice", "level")])
        except ClipError:  # it fails with the reason when its turn comes
            return None

    def heard(self, recording: Clip) -> list[Heard]:
        cuts = msgspec.convert(self._having(self._recordings, recording.id, CUTS)[recording.id][CUTS], Cuts)
        return [Heard(span, self._words(recording, span)) for span in cuts.spans]

    def voice(self, recording: Clip) -> np.ndarray:
        return self._having(self._recordings, recording.id, "voice").read(recording.id, "voice")

    def level(self, recording: Clip) -> Iterator[np.ndarray]:
        store = self._having(self._recordings, recording.id, "level")
        for start in range(0, store.shape(recording.id, "level")[0], _ROWS):
            yield store.read(recording.id, "level", start, start + _ROWS)

    def _words(self, recording: Clip, span: Span) -> dict[str, Any]:
        id = span_id(recording.id, *span.within(recording.start))
        while id in self._open[self._recordings][1]:  # the piece then has another id than that recording
            id += "_"
        return self._having(self._pieces, id, HEARD)[id][HEARD]

    def _having(self, stage: Path, id: str, column: str) -> Store:
        """Another shard may have stored it since the stage was opened."""
        files, store = self._open.get(stage, (None, None))
        if (store is None or id not in store or column not in store[id]) and is_store(stage):
            if (now := index_files(stage)) != files:
                self._open[stage] = now, (store := Store(stage))
            if store is not None and (failure := next((each for each in store.failures if each.id == id), None)):
                raise ClipError(failure.cause, failure.detail)
        if store is None or id not in store or column not in store[id]:
            raise ClipError("not cut yet", f"{id} has not been recognised; run the build again")
        return store
