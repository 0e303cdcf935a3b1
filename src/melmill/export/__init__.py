"""Other programs' formats. An export computes no feature.

Each format is a module with `export(store, folder, split, **options) -> Exported`, which adds its files to an
`OutputFolder`. Where its files are not named after their split, it also has `for_trainer(store) -> Store`.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from melmill.corpus.clip import Failure

if TYPE_CHECKING:
    from melmill.store.view import Store

FORMATS = ("flat", "daft-exprt", "svc", "parquet", "webdataset", "lhotse", "ljspeech", "textgrid")


class Exported(msgspec.Struct):
    """Counts of clips."""

    written: int
    reused: int = 0  # already there, byte for byte
    failed: list[Failure] = []


def export(
    store: "Store",
    out: str | os.PathLike[str],
    format: str,
    *,
    split: str | None = None,
    where: str | None = None,
    prune: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Exported:
    """Write a store, or a selection from one, in one of `FORMATS`. docs/reference.md lists each one's options.

    `split` names the files, and chooses the clips if the corpus has a split of its own. `where` is as for
    `melmill.open`. `prune` lets the export withdraw many clips of an earlier one, or another split that has some of
    these clips, or replace another store's export. `progress` gets the clips done and in all, of each split.
    """
    from melmill.export.run import run_export

    return run_export(store, out, format, split, where, prune, progress, options)
