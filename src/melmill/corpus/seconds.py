"""Times within a recording, as files write them."""

import math
import re

from melmill.errors import ClipError

LATEST = 1e9  # seconds; 31 years, so anything later is a date or a count of samples

_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d)(?:[.,](\d{1,12}))?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def seconds(value: object, *, decimal_comma: bool = False) -> float:
    """A time written as 75.5, 75,5 or 01:15.5. Unless `decimal_comma` is known, 1,234 is refused as ambiguous."""
    text = str(value).strip()
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        hours, minutes, whole, fraction = clock.groups("0")
        return float(f"{int(hours) * 3600 + int(minutes) * 60 + int(whole)}.{fraction}")
    if "," in text and not decimal_comma and _THOUSANDS.fullmatch(text):
        raise ClipError("bad time", f"{text!r} could be a fraction or thousands; write it with a decimal point or none")
    try:
        time = float(text.replace(",", "."))
    except ValueError:
        time = math.nan
    if not 0 <= time < LATEST:
        raise ClipError("bad time", f"{text[:40]!r} is not a time in the recording; write seconds, as in 12.5")
    return time


def after(start: float, duration: float) -> float:
    """`start + duration` as written: 0.1 and 0.2 give 0.3, the same time as an end written 0.3."""
    return round(start + duration, 9)


def check_span(start: float | None, end: float | None) -> None:
    if end is not None and end <= (start or 0):
        raise ClipError("bad time", f"it ends at {end} s, which is not after its start at {start or 0} s")


def span_id(recording: str, start: float | None, end: float | None) -> str:
    """An id for a stretch that has none. Times in milliseconds, unlike a count, survive edits to its neighbours."""
    return f"{recording}_{round(1000 * (start or 0)):08d}-" + ("end" if end is None else f"{round(1000 * end):08d}")
