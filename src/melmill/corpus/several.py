"""Joining what a list of paths gives into one corpus."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from melmill.corpus.combine import clashing, prefixed
from melmill.corpus.folder_names import speakers_folder
from melmill.corpus.hashes import chained, firsts
from melmill.corpus.pool import Draft, Pool
from melmill.corpus.text import printable


def lead_of(folder: Path) -> str:
    """How the ids of a listed folder or file begin: at the speaker's folder, whatever else the list holds."""
    above = speakers_folder(str(folder)).rpartition("/")[0]
    return printable(os.path.join(folder, "")[len(above) + 1 :])


def joined(drafts: Sequence[tuple[str, Draft]], pool: Pool) -> Draft:
    """Corpora, each with the name of its manifest or "", as one. A clip that is given twice counts once.

    As with manifests in one folder, those that share an id put their place in front of all theirs.
    """
    root = Path(os.path.commonpath([draft.root for _, draft in drafts]))
    kind = " + ".join(dict.fromkeys(draft.kind for _, draft in drafts))
    seen = firsts(chained(pool.keys(draft.clips, "path", "start", "end", "channel", "text") for _, draft in drafts))
    starts = np.cumsum([0, *(len(draft.clips) for _, draft in drafts)])
    own = [d.clips[seen[start : start + len(d.clips)] >= start] for (_, d), start in zip(drafts, starts, strict=False)]
    neighbours = Counter(draft.root for _, draft in drafts)
    all_clips, all_failures = [], []
    for (name, draft), clips, clash in zip(drafts, own, clashing(list(map(pool.ids, own))), strict=True):
        failures = draft.failures
        if clash:
            place = draft.root / name if neighbours[draft.root] > 1 else draft.root
            prefix = printable(os.path.join(place, "").removeprefix(os.path.join(root, "")))
            clips, failures = prefixed(clips, failures, pool, prefix, "" if name else lead_of(draft.root))
        all_clips.append(clips)
        all_failures += failures
    return Draft(root, kind, chained(all_clips), all_failures, [path for _, d in drafts for path in d.unreadable])
