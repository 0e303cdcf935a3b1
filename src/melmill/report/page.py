"""Putting the page together. Users' text travels only as JSON, and the script only ever shows it as text."""

import base64
import hashlib
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

_SCRIPTS = ("elements.js", "search.js", "table.js", "player.js", "exhibit.js", "overview.js", "clips.js", "main.js")


def encode(data: Any) -> bytes:
    """JSON in which nothing can end the script element that holds it."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c")


def page(data: dict[str, Any]) -> bytes:
    style, script = _asset("report.css"), '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; "
        "img-src data:; media-src data:; base-uri 'none'; form-action 'none'"
    )
    parts = {"policy": policy, "style": style, "script": script, "data": encode(data).decode()}
    return Template(_asset("page.html")).substitute(parts).encode()


def _asset(name: str) -> str:
    return (files("melmill.report") / "assets" / name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
