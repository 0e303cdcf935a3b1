"""Unicode's normal forms, in a time that grows no faster than the text."""

import re
import unicodedata
from typing import Literal

# Up to the end of a run of marks that no language has. The two letters named decompose into marks.
_PIECE = re.compile(r".*?(?:(?:[^\w\s]|[\uff9e\uff9f]){128}|\Z)", re.DOTALL)


def normalised(text: str, form: Literal["NFC", "NFD", "NFKC", "NFKD"] = "NFC") -> str:
    """`unicodedata.normalize`, which sorts a run of combining accents in quadratic time, given such runs in pieces."""
    if len(text) <= 256 or text.isascii():
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECE.findall(text))


def folded(name: str) -> str:
    """The same for all names that differ only in letter case or normal form."""
    return name.lower() if name.isascii() else normalised(name).casefold()
