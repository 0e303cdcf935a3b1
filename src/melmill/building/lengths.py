"""The longest clip of a corpus, as far as can be told without decoding it."""

import heapq
import math
import os
from contextlib import suppress

from melmill.corpus.clip import Clip
from melmill.locations import runs

_HEADERS = 50  # that are read for each extension, of its largest new files


class Lengths:
    def __init__(self) -> None:
        self._longest: tuple[float, str] | None = None
        self._largest: dict[str, list[tuple[int, str, Clip]]] = {}
        self.estimated = False  # whether some clip might be longer

    def add(self, id: str, seconds: float) -> None:
        if self._longest is None or seconds > self._longest[0]:
            self._longest = seconds, id

    def add_new(self, clip: Clip, size: int) -> None:
        if clip.end is not None:
            self.add(clip.id, clip.end - (clip.start or 0.0))
            return
        largest = self._largest.setdefault(os.path.splitext(clip.path[-8:])[1].lower(), [])
        if (len(largest) == _HEADERS and size < largest[0][0]) or not runs.is_quick(clip.path):
            self.estimated = True
        elif len(largest) < _HEADERS:
            heapq.heappush(largest, (size, clip.id, clip))
        else:
            self.estimated = True
            heapq.heappushpop(largest, (size, clip.id, clip))

    def longest(self) -> tuple[float, str] | None:
        """Its seconds and its id."""
        for clip in sorted((clip for largest in self._largest.values() for *_, clip in largest), key=lambda c: c.id):
            from melmill.audio.decode import Decoder

            with suppress(Exception), Decoder(clip.path) as decoder:  # the build will say what is wrong
                seconds = decoder.stated_seconds or sum(map(len, decoder.blocks())) / decoder.rate
                self.add(clip.id, min(clip.longest or math.inf, seconds - (clip.start or 0.0)))
        return self._longest
