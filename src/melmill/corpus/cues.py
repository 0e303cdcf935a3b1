"""Timed text, whichever kind of file it came from."""

from collections.abc import Iterable
from typing import NamedTuple

from melmill.corpus.seconds import check_span, span_id
from melmill.errors import ClipError


class Cue(NamedTuple):
    number: int  # of its line in subtitles, or its position in other files
    start: float
    end: float | None  # None is the recording's own
    text: str
    speaker: str | None  # where the file names one person


def checked(cues: Iterable[Cue], errors: dict[int, ClipError]) -> tuple[list[Cue], dict[int, ClipError]]:
    """One cue for each span of time, and `errors` with those of the cues that have no length."""
    spans: dict[str, list[Cue]] = {}
    for cue in cues:
        try:
            check_span(cue.start, cue.end)
            spans.setdefault(span_id("", cue.start, cue.end), []).append(cue)
        except ClipError as error:
            errors[cue.number] = error
    return [_together(group) for group in spans.values()], dict(sorted(errors.items()))


def _together(cues: list[Cue]) -> Cue:
    speakers = {cue.speaker for cue in cues if cue.text}
    text = " ".join(" ".join(dict.fromkeys(cue.text for cue in cues)).split())
    return cues[0]._replace(text=text, speaker=speakers.pop() if len(speakers) == 1 else None)
