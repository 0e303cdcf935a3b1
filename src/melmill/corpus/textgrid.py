"""Praat TextGrids, in the long and short text formats."""

import codecs
import re
from functools import lru_cache
from typing import NamedTuple

from melmill.corpus.normal_form import normalised
from melmill.corpus.text import printable, unreadable
from melmill.errors import ClipError
from melmill.locations import files

# In both formats the class is followed by a line each for the name, the start, the end and the number of intervals.
_DECLARED_SIZE = re.compile(r'"IntervalTier"(?:.*\n){4}[^\d\n]*(\d{1,12})')
_TIER_START = re.compile(r'"(?:IntervalTier|TextTier)"')
_QUOTED = re.compile(r'"([^"]*(?:""[^"]*)*)"')
_BLANK_LINES = re.compile(r"\n\n+(?=.)")


class Interval(NamedTuple):
    start: float  # seconds
    end: float
    label: str


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]


def read_textgrid(path: str) -> list[Tier]:
    """The interval tiers of a TextGrid, empty intervals included. Point tiers are left out."""
    from praatio.utilities import errors, textgrid_io  # most builds read no TextGrid, and need not wait for it

    text = _text(path)
    try:
        tiers = [
            Tier(tidy(tier["name"]), [Interval(float(a), float(b), tidy(label)) for a, b, label in tier["entries"]])
            for tier in textgrid_io.parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
            if tier["class"] == "IntervalTier"
        ]
        # praatio stops without a word at the first interval that it cannot read.
        sizes = _DECLARED_SIZE.findall(text)
        whole = all(len(tier.intervals) >= int(size) for tier, size in zip(tiers, sizes, strict=True))
    except (errors.PraatioException, ValueError, IndexError):
        whole = False
    if not whole:
        raise ClipError("bad alignment", f"{printable(path)} is cut off or malformed; align again, or repair it")
    return tiers


def tier_labels(path: str) -> list[tuple[str, set[str]]]:
    """Each tier's name and the labels in it. Many times quicker than `read_textgrid`, for surveying a corpus."""
    tiers = [_QUOTED.findall(part) for part in _TIER_START.split(_text(path))[1:]]
    return [(tidy(tier[0]), {tidy(label.replace('""', '"')) for label in set(tier[1:])}) for tier in tiers if tier]


@lru_cache(maxsize=4096)  # a corpus repeats the same few phones
def tidy(label: str) -> str:
    """A label on one line, with one spelling for each accented letter."""
    return normalised(" ".join(label.split()))


def _text(path: str) -> str:
    """The file as praatio needs it: the usual header, and a line end after the last label."""
    try:
        data = files.read_bytes(path)
        # Praat itself writes UTF-16 as soon as a label is not ASCII.
        text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE) else "utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        text = ""
    header, found, body = text.partition('"TextGrid"')
    if not found or "ooTextFile" not in header:
        raise ClipError(
            "bad alignment",
            f"{printable(path)} is not a TextGrid in UTF-8 or UTF-16; save it as a text file from Praat",
        )
    body = _BLANK_LINES.sub("\n", body.replace("\r\n", "\n").replace("\r", "\n"))
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{body.strip()}\n'
