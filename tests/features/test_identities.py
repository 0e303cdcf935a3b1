"""A column's identity stays what it was in the first release wherever its values do, or old stores would be rebuilt."""

import json
from pathlib import Path
from typing import Annotated

import msgspec
import pytest
from support import EXAMPLES, ROOT

from melmill.corpus.source import read_corpus
from melmill.dialogue.settings import Settings as DialogueSettings
from melmill.dialogue.tower import Model, Tower
from melmill.features.columns import ColumnSet, digest
from melmill.features.recipes import gather_requests
from melmill.features.settings import ADDED, recorded, with_settings
from melmill.store.index import load_index

# As that release gave them. Take an entry out only when its values are meant to change; never make one again.
RELEASED = json.loads(Path(__file__).with_name("identities.json").read_text())


@pytest.fixture(scope="module")
def corpus():
    return read_corpus(EXAMPLES / "speech")


def described(requests, corpus, stored=None):
    columns = ColumnSet(requests, stored or {}, {})
    columns.prepare(corpus, "cpu")
    return {name: column.info for name, column in columns.columns.items()}


@pytest.mark.parametrize("asked", RELEASED)
def test_released_identities_are_kept(asked, corpus):
    words = asked.split()
    requests = gather_requests([], words[1]) if words[0] == "--recipe" else gather_requests(words, None)
    assert {name: info.identity for name, info in described(requests, corpus).items()} == RELEASED[asked]


@pytest.mark.parametrize(
    ("settings", "released"),
    [({}, "a19f2382500f00c8"), ({"offline": True}, "5051b45eccdad657"), ({"mel_floor": "chunk"}, "2f3339be6bdf7c52")],
)
def test_the_dialogue_encoders_identity_is_kept(settings, released):
    tower = Tower(Model(False, {}, ()), DialogueSettings(**settings), "cpu")
    assert f"{digest(tower.identity()):016x}" == released


def test_an_old_stores_columns_are_described_as_they_were(corpus):
    stored = load_index(ROOT / "tests/store/format-1").head.features
    columns = ColumnSet([], stored, {})
    names = [name for name, info in stored.items() if info.audio and not info.follows]
    for name in names:
        columns.revive(name, corpus, "cpu")
    assert names and {name: columns.columns[name].info for name in names} == {name: stored[name] for name in names}


def test_an_added_setting_is_recorded_only_away_from_its_default():
    class Settings(msgspec.Struct, frozen=True):
        old: int = 1
        new: Annotated[Annotated[float, msgspec.Meta(ge=0)] | None, ADDED] = 0.5

    assert recorded(Settings()) == recorded(with_settings(Settings(), {"new": "0.5"}, "x")) == {"old": 1}
    assert recorded(with_settings(Settings(), {"new": "none"}, "x")) == {"old": 1, "new": None}
