"""Finding words as people type them: in any case, and with or without accents. The report's `search.js` does alike."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from melmill.corpus.normal_form import normalised
from melmill.store.arrays import to_arrow, to_numpy
from melmill.store.index import STRETCH

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u0652]")  # and the vowel points of Hebrew and Arabic
_PLAIN = {"Ø": "O", "Ł": "L", "Đ": "D", "Æ": "AE", "Œ": "OE", "’": "'", "‘": "'", "“": '"', "”": '"'}


def folded(text: str) -> str:
    if text.isascii():
        return text.upper()
    text = normalised(_ACCENTS.sub("", normalised(text, "NFKD"))).upper()
    for letter, plain in _PLAIN.items():
        text = text.replace(letter, plain)
    return text


class Haystack:
    """A text for each of some rows. `texts` gives them a stretch at a time, when they are first searched."""

    def __init__(self, rows: np.ndarray, texts: Callable[[], Iterable[list[str]]]) -> None:
        self.rows, self._texts = rows, texts

    @classmethod
    def of(cls, table: pa.Table, rows: np.ndarray | None = None) -> "Haystack":
        """Of all the cells of each row."""

        def texts() -> Iterable[list[str]]:
            for batch in table.to_batches(STRETCH):
                cells = zip(*(column.to_pylist() for column in batch.columns), strict=True)
                yield ["\n".join(str(cell) for cell in row if cell is not None) for row in cells]

        return cls(np.arange(len(table)) if rows is None else rows, texts)

    @cached_property
    def folded(self) -> pa.ChunkedArray:
        return pa.chunked_array([to_arrow(list(map(folded, some)), str) for some in self._texts()], pa.large_string())

    def rows_with(self, word: str) -> np.ndarray:
        return self.rows[to_numpy(pc.match_substring(self.folded, word))] if len(self.rows) else self.rows
