"""Following a project that has been moved or copied, so that stored columns look for their files in the new place."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from melmill.features.columns import ColumnInfo
from melmill.locations import files
from melmill.store.head import Head
from melmill.store.records import real_path


def relocated(head: Head, corpus: Path) -> dict[str, ColumnInfo]:
    """The store's columns. A path in their settings moves as the corpus has, if there is anything where that leads."""
    before = real_path(head.source)
    if not before or before == str(corpus):
        return head.features

    def moved(settings: dict[str, Any]) -> dict[str, Any]:
        paths = {key: value for key, value in settings.items() if isinstance(value, str) and os.path.isabs(value)}
        places = {key: os.path.normpath(corpus / os.path.relpath(path, before)) for key, path in paths.items()}
        return settings | {key: place for key, place in places.items() if files.exists(place)}

    return {
        name: replace(info, settings=moved(info.settings), given=info.given and moved(info.given))
        for name, info in head.features.items()
    }
