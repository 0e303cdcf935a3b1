"""Which clips a list holds, and in what order."""

import operator
import re
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta, Struct

from melmill.errors import SettingError, unknown
from melmill.review.sheet import Sheet
from melmill.review.words import Haystack, folded
from melmill.store.arrays import coded, is_present, take_cells, to_numpy

Typed = Annotated[str, Meta(max_length=2000)]
_NUMBER = r"\s*([-+]?(?:\d+\.\d+|\.?\d+)(?:e[-+]?\d{1,3})?)\s*"
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


class Query(Struct):
    """The page's own measures are `:rank`, `:level`, `:pitch` and `:about`; any other column is one of the table."""

    tab: str = "all"
    kind: str | None = None  # of suspect
    speaker: str | None = None
    search: Typed = ""
    filters: Annotated[dict[str, Typed], Meta(max_length=50)] = {}  # by column
    where: Typed = ""
    sort: str | None = None
    descending: bool = False


def matching(sheet: Sheet, query: Query) -> np.ndarray:
    """Rows of the index."""
    for what, name, known in ("tab", query.tab, sheet.tabs), ("kind", query.kind, sheet.survey.kinds):
        if name is not None and name not in known:
            raise SettingError(unknown(what, name, known))
    words, mask = set(folded(query.search).split()), sheet.tabs[query.tab].copy()
    if words and query.tab == "all":
        mask |= sheet.tabs["failed"]
    if query.kind:
        mask &= sheet.survey.kinds[query.kind]
    if query.speaker is not None:
        speakers, codes = coded(sheet.store.columns.array("speaker"))
        mask &= np.array([speaker == query.speaker for speaker in speakers.to_pylist()], bool)[codes]
    for word in words:
        mask &= mask.any() and sheet.holding(word)
    rows = np.flatnonzero(mask)
    for column, typed in query.filters.items():
        if typed.strip():
            rows = rows[_passing(_cells(sheet, column, rows), typed.strip())]
    if query.where.strip():
        from melmill.store.where import matching as passing

        rows = rows[passing(sheet.store.columns, rows, query.where).mask]
    if query.sort is None:
        return rows[np.argsort(sheet.survey.rank[rows], kind="stable")] if query.tab == "suspects" else rows
    return rows[_order(_cells(sheet, query.sort, rows), query.descending)]


def _cells(sheet: Sheet, column: str, rows: np.ndarray) -> np.ndarray | pa.ChunkedArray:
    """Numbers, with NaN for none; or else text."""
    survey, columns = sheet.survey, sheet.store.columns
    measures = {":rank": survey.rank, ":level": survey.level, ":pitch": survey.pitch}
    if column in measures:
        return measures[column][rows]
    if (name := "text" if column == ":about" else column) not in columns.named:
        raise SettingError(unknown("column", column, columns.named))
    cells = take_cells(columns.array(name), rows)
    if columns.named[name].type not in ("int", "float"):
        return cells.cast(pa.large_string())
    numbers = np.full(len(rows), np.nan)
    numbers[is_present(cells)] = to_numpy(cells.drop_null())
    return numbers


def _order(cells: np.ndarray | pa.ChunkedArray, descending: bool) -> np.ndarray:
    """Rows without a value come last, whichever the direction."""
    if isinstance(cells, np.ndarray):
        return np.argsort(-cells if descending else cells, kind="stable")
    # Numbers in names go by their value, as far as they have up to eight digits.
    padded = pc.replace_substring_regex(pc.utf8_lower(cells), r"(\d+)", r"00000000\1")
    natural = pc.replace_substring_regex(padded, r"0*(\d{8}\d*)", r"\1")
    return to_numpy(pc.array_sort_indices(natural, order="descending" if descending else "ascending")).astype(int)


def _passing(cells: np.ndarray | pa.ChunkedArray, typed: str) -> np.ndarray:
    if not isinstance(cells, np.ndarray):
        mask = np.zeros(len(cells), bool)
        mask[Haystack.of(pa.table([cells], ["cells"])).rows_with(folded(typed))] = True
        return mask
    plain = typed.replace("−", "-").lower()
    if found := re.fullmatch(f"([<>]=?){_NUMBER}", plain):
        return _COMPARISONS[found[1]](cells, float(found[2]))
    if found := re.fullmatch(rf"{_NUMBER}(?:\.\.|to){_NUMBER}", plain):
        return (float(found[1]) <= cells) & (cells <= float(found[2]))
    if found := re.fullmatch(f"=?{_NUMBER}", plain):  # to as many decimals as were typed
        return np.abs(cells - float(found[1])) <= 0.5 * 0.1 ** len(found[1].partition(".")[2])
    raise SettingError(f"{typed!r} cannot filter numbers; write such as 4, > 4, <= 0.5 or 2 to 10")
