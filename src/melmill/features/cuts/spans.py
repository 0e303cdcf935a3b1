"""What a cutter makes of a recording: the stretches that become clips, and why the rest does not."""

import msgspec


class Span(msgspec.Struct, omit_defaults=True):
    """One clip, in seconds from the start of the samples that were cut."""

    start: float
    end: float
    speaker: str | None = None
    text: str | None = None

    def within(self, offset: float | None) -> tuple[float, float]:
        """Its start and end in a file, if the samples began at `offset`."""
        return round((offset or 0.0) + self.start, 6), round((offset or 0.0) + self.end, 6)


class Cuts(msgspec.Struct, omit_defaults=True):
    """A cutter's value. The spans are in order, and never overlap."""

    spans: list[Span]
    left_out: dict[str, float]
    """Seconds by reason. With the spans, they add up to the recording's length."""
    notes: list[str]
    """Sentences for the user, which the build shows and keeps."""
    read: list[tuple[int, int]] = []
    """For a cut by text, the ranges of its characters that were found in the speech."""
