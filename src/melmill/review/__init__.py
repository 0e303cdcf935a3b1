"""Going through a store by ear, in a browser, and the decisions that come of it."""

import os
from typing import TYPE_CHECKING

from melmill.extras import require
from melmill.store.decide import apply_again, undo
from melmill.store.folder import existing_store

if TYPE_CHECKING:
    from melmill.review.server import Server

__all__ = ["apply_again", "serve", "undo"]


def serve(store: str | os.PathLike[str], *, port: int = 0) -> "Server":
    """Serve a store's page on 127.0.0.1, at the result's `url`, until that is closed. Port 0 is any that is free.

    Examples
    --------
    >>> with melmill.review.serve("store") as server:
    ...     input(f"Open {server.url}, and press Enter when you are done")
    """
    require("review", "melmill review")
    from melmill.review.server import Server

    return Server(existing_store(store), port)
