"""Which of a few marks each script's punctuation counts as."""

import re

# Punctuation that is read as one of the usual marks, unless it is given as a mark itself.
_ALIKE = {",": ";:，、；：،؛·", ".": "…。．।॥۔።։", "!": "！", "?": "？؟"}
_READ_AS = {other: mark for mark, others in _ALIKE.items() for other in others}
_DASH = re.compile(" (?:--|—) ")


def strongest_mark(punctuation: str, marks: str) -> str:
    """The one of `marks` that a run of punctuation counts as, or ""."""
    read_as, signs = marks_in(punctuation, marks)
    return max((read_as[sign] for sign in signs if sign in read_as), key=marks.index, default="")


def marks_in(text: str, marks: str) -> tuple[dict[str, str], str]:
    """The mark that each sign is read as, and the text with a comma for each dash that stands for one."""
    read_as = {other: mark for other, mark in _READ_AS.items() if mark in marks} | {mark: mark for mark in marks}
    return read_as, _DASH.sub(",", text) if "," in marks and "—" not in marks else text
