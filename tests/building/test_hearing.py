"""A transcript is the text of a clip that has none, for readers and for other features."""

import msgspec
import pytest
from support import files, noise, write_audio

import melmill
from melmill.errors import SettingError, StoreError
from melmill.features.contract import AudioInput, Feature, Layout
from melmill.features.request import Request


class Ear(Feature):
    """Hears a word for each 1,000 samples, or nothing in less."""

    gives_text, audio, layout = True, AudioInput(), Layout("text")

    def __init__(self, word="la", size=1):
        super().__init__(msgspec.defstruct("Settings", [("word", str), ("size", int)])(word, size))

    def compute(self, item):
        return " ".join([self.settings.word] * (len(item.samples(self.audio)[0]) // 1000))


class Letters(Feature):
    """Counts a text's letters, and keeps the texts that it was shown."""

    reads_text, layout = True, Layout("scalar", "int64")

    def __init__(self):
        super().__init__(msgspec.defstruct("Settings", [])())

    def prepare(self, corpus, device):
        self.shown = [clip.text for clip in corpus.clips]

    def compute(self, item):
        return len(item.clip.text or "")


@pytest.fixture
def corpus(tmp_path):
    for name, samples in {"a": 2000, "b": 3000, "c": 4000, "d": 500}.items():
        write_audio(tmp_path / f"corpus/{name}.wav", noise(samples))
    (tmp_path / "corpus/c.txt").write_text("Her own.")
    return tmp_path / "corpus"


def build(corpus, *features, **options):
    requests = [
        Request(type(each).__name__.lower(), {}, each) if isinstance(each, Feature) else each for each in features
    ]
    return melmill.build(corpus, corpus.parent / "store", requests, **options)


def column(corpus, name="text"):
    return [clip.get(name) for clip in melmill.open(corpus.parent / "store")]


def test_heard_text_fills_gaps_and_gives_way_to_a_persons(corpus):
    build(corpus, Ear())
    assert column(corpus) == ["la la", "la la la", "Her own.", None]
    assert column(corpus, "ear")[2] == "la la la la"
    before = files(corpus.parent / "store/features")
    assert build(corpus, "audio").computed == {"audio": 4} and column(corpus)[0] == "la la" and not before
    (corpus / "a.txt").write_text("His own.")
    assert build(corpus, Ear()).computed == {"ear": 0} and column(corpus)[0] == "His own."
    (corpus / "a.txt").unlink()
    assert build(corpus, Ear()).computed == {"ear": 0} and column(corpus)[0] == "la la"


def test_text_goes_with_the_audio_that_it_was_heard_in(corpus):
    build(corpus, Ear(), "audio")
    write_audio(corpus / "a.wav", noise(5000))
    build(corpus, "audio")
    assert column(corpus) == [None, "la la la", "Her own.", None]
    assert build(corpus, Ear(), "audio").computed == {"ear": 1, "audio": 0}
    assert column(corpus)[0] == "la la la la la"


def test_other_features_read_heard_text_in_the_same_build(corpus):
    summary = build(corpus, letters := Letters(), Ear())
    assert letters.shown == ["la la", "la la la", "Her own.", None]
    assert column(corpus, "letters") == [5, 8, 8, 0]
    assert (summary.computed, summary.reused) == ({"letters": 4, "ear": 4}, {"letters": 0, "ear": 0})
    build(corpus, Letters(), Ear())
    before = files(corpus.parent / "store")
    assert build(corpus, Letters(), Ear()).computed == {"letters": 0, "ear": 0}
    assert files(corpus.parent / "store") == before


def test_a_function_is_given_heard_text(corpus):
    shout = melmill.feature(lambda text: (text or "").upper(), name="shout")
    build(corpus, shout, Ear())
    assert column(corpus, "shout") == ["LA LA", "LA LA LA", "HER OWN.", ""]
    assert build(corpus, shout, Ear()).computed == {"shout": 0, "ear": 0}


def test_removing_the_transcript_takes_its_text(corpus):
    build(corpus, Ear(), Letters(), "audio")
    with pytest.raises(SettingError, match="letters is made from it"):
        melmill.remove(corpus.parent / "store", "ear")
    melmill.remove(corpus.parent / "store", "ear", dependents=True)
    assert column(corpus) == [None, None, "Her own.", None]


def test_a_transcript_does_not_hide_that_peoples_texts_have_gone(corpus):
    for name in "abd":
        (corpus / f"{name}.txt").write_text("Words.")
    build(corpus, Ear())
    for path in corpus.glob("*.txt"):
        path.unlink()
    with pytest.raises(StoreError, match="take the text"):
        build(corpus, Ear())


def test_the_last_shard_does_what_needs_all_the_text(corpus):
    for _ in range(2):
        summaries = [build(corpus, letters := Letters(), Ear(), shard=(number, 3)) for number in (2, 0, 1)]
        assert [summary.complete for summary in summaries] == [False, False, True]
        assert letters.shown == ["la la", "la la la", "Her own.", None] and column(corpus, "letters") == [5, 8, 8, 0]
    assert not any(number for summary in summaries for number in summary.computed.values())


def test_what_is_made_from_text_follows_its_words_and_not_the_recogniser(corpus):
    build(corpus, Ear(), "characters")
    assert build(corpus, Ear(size=2), "characters").computed["characters"] == 0
    assert build(corpus, Ear("do"), "characters").computed["characters"] == 2
    assert column(corpus)[:3] == ["do do", "do do do", "Her own."]
