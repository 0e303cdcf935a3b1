"""The code page of a zip from Windows, which writes names in that of its own language and does not say which."""

import re
from collections.abc import Iterable
from contextlib import suppress

_MARKS = "\u00b7\u2010-\u2026\u3000-\u303f\uff01-\uff5e"  # punctuation, and full-width ASCII
_CHINESE, _KANA, _HANGUL, _CYRILLIC = "\u4e00-\u9fff", "\u3041-\u30ff", "\uac00-\ud7a3", "\u0401-\u0457"
_LATIN = "\u00c0-\u00f6\u00f8-\u00ff\u00aa\u00b0\u00ba"
# A code page, all that names in it hold beside ASCII, and a sign that other pages' names seldom give by chance.
_PAGES = (
    ("cp932", _CHINESE + _KANA + _MARKS, f"[{_CHINESE}{_KANA}]{{2}}"),
    ("cp866", _CYRILLIC + "\u2116", f"[{_CYRILLIC}]{{3}}"),
    ("cp850", _LATIN, ""),
    ("euc_kr", _HANGUL + _MARKS, f"(?:[{_HANGUL}][^{_HANGUL}]*){{8}}"),  # half of Chinese reads as Hangul
    ("gb2312", _CHINESE + _KANA + _MARKS, ""),
    ("cp950", _CHINESE + _MARKS, ""),
    ("gbk", _CHINESE + _KANA + _MARKS, ""),
)


def code_page(names: Iterable[bytes]) -> str:
    """The first in which they all read as words, or else the one that the format prescribes."""
    steps = b"/".join({step: None for name in names for step in name.split(b"/")})
    for page, letters, sign in _PAGES:
        with suppress(UnicodeDecodeError):
            text = steps.decode(page)
            if re.fullmatch(f"[ -~{letters}]*", text) and re.search(sign, text):
                return page
    return "cp437"
