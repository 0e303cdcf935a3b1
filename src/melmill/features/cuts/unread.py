"""Telling the user which passages of a text no recording has."""

import re
from collections.abc import Iterable, Iterator

_QUOTED = 100  # characters of a passage that a note shows
_MOST_NOTES = 50  # of each kind
_WORDS = re.compile(r"\S{0,4}[^\W_](?:.*[^\W_])?\S{0,4}", re.DOTALL)  # without the rules and asterisks around them


def unread(text: str, read: Iterable[tuple[int, int]]) -> list[str]:
    """Notes on what lies outside these ranges of characters, which may overlap and come in any order."""

    def notes() -> Iterator[str]:
        reached, counted, line = 0, 0, 1
        for start, end in sorted([*read, (len(text), len(text))]):
            if words := _WORDS.search(text, reached, start):
                line, counted = line + text.count("\n", counted, words.start()), words.start()
                lines = f"lines {line} to {line + more}" if (more := words[0].count("\n")) else f"line {line}"
                quote = " ".join(words[0].split())
                yield f'Not found in the speech, at {lines}: "{quote[:_QUOTED]}{"..." * (len(quote) > _QUOTED)}"'
            reached = max(reached, end)

    return at_most(notes(), "passages of the text were not found")


def at_most(notes: Iterable[str], what: str) -> list[str]:
    every = list(notes)
    return every[:_MOST_NOTES] + [f"{len(every) - _MOST_NOTES:,} more {what}."] * (len(every) > _MOST_NOTES)
