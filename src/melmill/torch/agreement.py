"""Whether the values of several stores mean the same, so that they can share a batch."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from melmill.errors import SettingError
from melmill.features.catalog import is_front_end
from melmill.features.columns import ColumnInfo
from melmill.store.fitted import kept_state
from melmill.store.flat import FlatStore
from melmill.store.view import Store

_OF_FITTING = ("model", "retrain")  # the aligner's settings that only say where its model comes from


def check_agreement(stores: Sequence[Store]) -> None:
    first = stores[0]
    for other in stores[1:]:
        start = f"cannot mix {first.path} with {other.path}"
        if odd := sorted(first.features.keys() ^ other.features.keys()):
            shared = [column for column in first.features if all(column in store.features for store in stores)]
            remedy = f"give features={shared}" if shared else "build the same features in both"
            raise SettingError(f"{start}: only one has {', '.join(odd)}; {remedy}")
        for column in first.features:
            if difference := next(_differences(first, other, column, column), None):
                raise SettingError(f"{start}: {difference}")


def _differences(a: Store, b: Store, name_a: str, name_b: str) -> Iterator[str]:
    """The likeliest cause first. Identities alone will not do: they leave out padding, and what has been learnt."""
    one, two = a.index.head.features[name_a], b.index.head.features[name_b]
    if "symbols" in one.facts and "symbols" in two.facts:
        for id, pair in enumerate(zip(one.facts["symbols"], two.facts["symbols"], strict=False)):
            if pair[0] != pair[1]:
                yield (
                    f"the symbol tables of {name_a} differ (id {id} is {pair[0]!r} and {pair[1]!r}); build both with"
                    f" -f {one.feature}:table=FILE, a list of all their symbols"
                )
        return

    states = _state(a, one), _state(b, two)
    is_aligner = one.feature == "align"
    if states[0] != states[1]:
        remedy = f"build the second with align:model={a.path}" if is_aligner else "leave it out with features="
        yield f"their {name_a} comes from different trained models; {remedy}"
    parents = list(zip(one.follows, two.follows, strict=False))
    # An identity holds those of its parents, which can differ and still agree.
    by_identity = not any(states) and all(_identity(a, x) == _identity(b, y) for x, y in parents)
    front_ends = all(info.given is not None and is_front_end(info.feature) for info in (one, two))
    if front_ends or one.identity != two.identity:
        first, second = _settings(one, front_ends), _settings(two, front_ends)
        for key in first | second:
            if first.get(key) != second.get(key) and not (is_aligner and key in _OF_FITTING):
                both = f"{key}={first.get(key)!r} in one and {second.get(key)!r} in the other"
                yield f"{name_a} has {both}; build them alike"
    for pair in parents:
        yield from _differences(a, b, *pair)
    if by_identity and not front_ends and one.identity != two.identity:
        yield f"their {name_a} was made with different code, weights or files; build them alike"


def _settings(info: ColumnInfo, is_front_end: bool) -> dict[str, Any]:
    """Less paths, which differ between corpora that are built alike. Two presets' names may mean the same."""
    audio = msgspec.to_builtins(info.audio) or {}
    named = {} if is_front_end else {"feature": info.feature}
    settings = named | info.settings | audio | {"version": info.version, "width": info.layout.width}
    return {key: value for key, value in settings.items() if not (isinstance(value, str) and os.path.isabs(value))}


def _identity(store: Store, column: str) -> str:
    return store.index.head.features[column].identity


def _state(store: Store, info: ColumnInfo) -> bytes | None:
    return None if isinstance(store, FlatStore) else kept_state(store.index.root, info.identity)
