"""A corpus as a few numbers for each clip, so that it can be joined to an index and shared out without its rows."""

import os
from array import array
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.corpus.clip import UNCORRECTED, Clip, Corpus
from melmill.corpus.outline import Outline
from melmill.locations.names import PACKED, outermost, with_urls
from melmill.store.cells import CellType, TypeFinder
from melmill.store.index import STRETCH
from melmill.store.records import key_of, path_text, signed

Shard = tuple[int, int]  # its number, from 0, and how many there are
WHOLE: Shard = (0, 1)
_AT_ONCE = 4096  # clips
_encode = msgspec.msgpack.Encoder().encode


class Listing:
    """One pass over the clips. If they were `cut_from` recordings, they are only those of one `shard` of these.

    Attributes
    ----------
    keys, recordings : (clips,) int64
        Hashes of each clip's id, and of its path below the corpus.
    shares : (clips,) int64
        The latter, or that of its archive, which one shard reads.
    columns
        The type of each further column.
    outline
        All but the longest clip.
    """

    def __init__(self, corpus: Corpus, cut_from: "Listing | None" = None, shard: Shard = WHOLE) -> None:
        self.cut_from, self.shard, self.is_partial = cut_from, shard, cut_from is not None and shard != WHOLE
        self.corpus, self._prefix = corpus, os.path.join(corpus.root, "")
        keys, recordings, types, speakers = array("Q"), array("Q"), TypeFinder(), set()
        example, with_text, shares = None, 0, [np.empty(0, np.int64)]
        for start in range(0, len(corpus.clips), _AT_ONCE):
            clips = corpus.clips[start : start + _AT_ONCE]
            keys.extend(_hashes([clip.id for clip in clips]))
            recordings.extend(_hashes(paths := [with_urls(clip.path.removeprefix(self._prefix)) for clip in clips]))
            is_packed = PACKED.search("\0".join(paths))
            shares.append(share_keys(paths) if is_packed else np.array(recordings[start:]).view(np.int64))
            speakers.update([clip.speaker for clip in clips])
            types.add([clip.extra for clip in clips if clip.extra])
            said = [clip for clip in clips if clip.text]
            example, with_text = example or next(iter(said), None), with_text + len(said)
        self.keys, self.recordings = np.frombuffer(keys, np.int64), np.frombuffer(recordings, np.int64)
        self.shares = self.recordings if np.array_equal(all_ := np.concatenate(shares), self.recordings) else all_
        self.failure_keys = np.array([key_of(failure.id) for failure in corpus.failures], np.int64)
        # Every shard must name the same columns, though it sees only its own cuts and their corrections.
        self.columns: dict[str, CellType] = (cut_from.columns | {UNCORRECTED: "json"}) if cut_from else types.types()
        shown = [example] if example else corpus.clips[:1]
        facts = {name: getattr(clip, name) for clip in shown for name in ("id", "speaker", "text")}
        self.outline = Outline(corpus.kind, len(keys), len(speakers - {None}), with_text, facts)

    def relative(self, path: str) -> str:
        """A path as the index holds it."""
        return path_text(path.removeprefix(self._prefix))

    def clips(self, positions: np.ndarray) -> list[Clip]:
        clips = self.corpus.clips
        return clips.pick(positions.tolist()) if hasattr(clips, "pick") else [clips[at] for at in positions.tolist()]

    def batches(self, shard: Shard) -> Iterator[np.ndarray]:
        """The positions of a shard's clips, a stretch at a time. A recording's clips stand together in one."""
        positions = np.flatnonzero(shard_of(self.shares, shard[1]) == shard[0])
        _, firsts, groups = np.unique(self.recordings[positions], return_index=True, return_inverse=True)
        order = np.argsort(leaders := firsts[groups], kind="stable")
        positions, leaders = positions[order], leaders[order]
        del firsts, groups, order
        start = 0
        while start < len(positions):
            stop = int(np.searchsorted(leaders, leaders[min(start + STRETCH, len(positions)) - 1], side="right"))
            yield positions[start:stop]
            start = stop


def shard_of(keys: np.ndarray, shards: int) -> np.ndarray:
    """Each key is of a recording's or archive's path as the index holds it or, if there is none, of an id."""
    return keys.view(np.uint64) % np.uint64(shards)


def shard_of_name(name: str, shards: int) -> int:
    return key_of(outermost(name)) % 2**64 % shards if shards > 1 else 0


def share_keys(paths: list[str]) -> np.ndarray:
    return np.array(_hashes(list(map(outermost, paths))), np.uint64).view(np.int64)


def _hashes(names: list[str]) -> list[int]:
    """`key_of` each, unsigned."""
    return [xxh3_64_intdigest(name.encode("utf-8", "backslashreplace")) for name in names]


def row_hashes(clips: Sequence[Clip]) -> np.ndarray:
    clips = [clip.as_listed() if clip.heard else clip for clip in clips]
    try:
        return np.array(list(map(xxh3_64_intdigest, map(_encode, clips))), np.uint64).view(np.int64)
    except (UnicodeEncodeError, OverflowError):
        return np.array(list(map(row_hash, clips)))


def row_hash(clip: Clip) -> int:
    """Of all that the corpus says about a clip. 0, which matches nothing, if it has none."""
    try:
        return signed(xxh3_64_intdigest(_encode(clip.as_listed())))
    except (UnicodeEncodeError, OverflowError):
        return 0
