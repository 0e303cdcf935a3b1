"""Putting the page together. Users' text travels only as JSON, and the script only ever shows it as text."""

import base64
import hashlib
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

_SCRIPTS = ("elements.js", "search.js", "table.js", "player.js", "exhibit.js", "overview.js", "clips.js", "layout.js")
_EMBEDDED, _SERVED = (
    ("embedded.js",),
    ("filters.js", "panel.js", "desk.js", "controls.js", "served.js"),
)  # its source of data


def encode(data: Any) -> bytes:
    """JSON in which nothing can end the script element that holds it."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c")


def page(data: dict[str, Any] | None) -> bytes:
    """Without data, it asks the server that it came from."""
    style, script = _code(served := data is None)
    parts = {"policy": policy(served), "style": style, "script": script, "data": encode(data).decode()}
    return Template(_asset("page.html")).substitute(parts).encode()


def policy(served: bool) -> str:
    style, script = _code(served)
    return (
        f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; "
        "img-src data:; media-src data:; base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * served
    )


def _code(served: bool) -> tuple[str, str]:
    styles, scripts = ["report.css", *["review.css"] * served], [*_SCRIPTS, *(_SERVED if served else _EMBEDDED)]
    return "\n".join(map(_asset, styles)), '"use strict";\n' + "\n".join(map(_asset, scripts))


def _asset(name: str) -> str:
    return (files("melmill.report") / "assets" / name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
