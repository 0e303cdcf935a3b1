"""A TextGrid a clip, as Praat and the Montreal Forced Aligner have them."""

from itertools import groupby
from typing import Any

from praatio.textgrid import IntervalTier, Textgrid

from melmill.export import Exported
from melmill.export.clips import each_clip, one_column, with_only
from melmill.export.folder import OutputFolder
from melmill.features.prosody.timed import END, SPACE
from melmill.files import below
from melmill.store.view import Store


def for_trainer(store: Store) -> Store:
    """Every clip, since these files train nothing."""
    return store


def export(store: Store, folder: OutputFolder, split: str, *, alignment: str | None = None) -> Exported:
    """Write `ID.TextGrid` with the tiers `words` and `phones`, in seconds from the start of the untrimmed clip."""
    column = one_column(store, "alignment", alignment, ("alignment", "align"), "--recipe tts")
    boundaries = {END, SPACE, *store.features[column].settings["marks"]}
    clips = with_only(store, column)

    def write_clip(position: int) -> None:
        clip = clips[position]
        below(folder.root, name := f"{clip['id']}.TextGrid")
        draft = folder.draft()
        _textgrid(clip[column], boundaries, float(clips.seconds[position])).save(str(draft), "long_textgrid", True)
        folder.add(name, draft)

    return each_clip(clips, folder, write_clip)


def _textgrid(value: dict[str, Any], boundaries: set[str], seconds: float) -> Textgrid:
    rows = zip(*(value[key] for key in ("starts", "ends", "symbols", "word_indices", "words")), strict=True)
    spoken = [row for row in rows if row[2] not in boundaries]
    groups = [list(group) for _, group in groupby(spoken, lambda row: row[3])]
    tiers = {"words": [(rows[0][0], rows[-1][1], rows[0][4]) for rows in groups], "phones": [row[:3] for row in spoken]}
    grid = Textgrid()
    for name, intervals in tiers.items():
        if any(label for _, _, label in intervals):  # an alignment may have been read from phones alone
            grid.addTier(IntervalTier(name, intervals, 0, max(seconds, spoken[-1][1])))
    return grid
