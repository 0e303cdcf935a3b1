"""What was understood of a corpus, in a few lines that show at a glance if it was misread."""

import msgspec

_SHOWN = 100  # characters of the example's text


class Outline(msgspec.Struct):
    kind: str
    clips: int
    speakers: int
    with_text: int
    example: dict[str, str | None]  # one clip's id, speaker and text
    longest: str | None = None  # an id
    longest_seconds: float = 0.0
    estimated: bool = False  # not every clip's length was known

    def lines(self, to_cut: int | None = None) -> list[str]:
        """`to_cut` counts recordings whose clips, and so whose speakers, are yet to be found."""
        counts = f"{_count(self.clips, 'clip')}, {_count(self.speakers, 'speaker')}, {self.with_text:,} with text"
        lines = [f"Corpus: {self.kind}", f"  {counts}" if to_cut is None else f"  {_count(to_cut, 'recording')} to cut"]
        if self.longest is not None:
            lines.append(f"  longest: {self.longest}, {'about ' * self.estimated}{self.longest_seconds:,.1f} s")
        if self.example and to_cut is None:
            speaker, text = self.example["speaker"], " ".join((self.example["text"] or "").split())
            text = f'text "{text[:_SHOWN]}{"..." * (len(text) > _SHOWN)}"' if text else "no text"
            who = "no speaker" if speaker is None else f"speaker {speaker}"
            lines.append(f"  example: id {self.example['id']}, {who}, {text}")
        return lines


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
