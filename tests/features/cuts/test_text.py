"""The matching is tested on a script, in which it is known what is said when; the whole, with Whisper."""

import random
import re
import shutil
import signal
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from readings import reading, sentence
from support import contents, write_audio

import melmill
from melmill.corpus.books import Books, whole_text
from melmill.corpus.source import read_corpus
from melmill.errors import SettingError
from melmill.features.cuts.choice import Limits
from melmill.features.cuts.level import Level
from melmill.features.cuts.spans import Span
from melmill.features.cuts.text import Heard, cut_by_text
from melmill.features.cuts.unread import unread
from melmill.features.recognition.model import find_model

LINES = [sentence(number)[1] for number in range(12)]
ASIDE = "Sorry about the telephone, I shall go on now."


def cuts_of(text, spoken, heard=None, language="en", **limits):
    """Each string of `spoken` is said with a pause after it, and recognised as that of `heard`. Also their times."""
    time, times, words = 0.5, [], []
    for said, recognised in zip(spoken, heard or spoken, strict=True):
        times.append((time, end := time + round(0.07 * len(said.encode()), 2)))
        edges = time + (end - time) * np.cumsum([0, *map(len, recognised.split())]) / max(
            1, len("".join(recognised.split()))
        )
        edges[-1] = time = end + 0.6  # as Whisper does, the last word takes in the pause,
        if not words:  # the first word all before it,
            edges[0] = 0
        elif not recognised:  # and a word all that is passed over after it
            words[-1]["end"] = time
        for word, (first, last) in zip(recognised.split(), pairwise(edges), strict=True):
            words.append({"word": word, "start": first, "end": last, "probability": 0.9 if word in said else 0.4})
    sounding = np.zeros(round(100 * time) + 1, bool)
    for start, end in times:
        sounding[round(100 * start) : round(100 * end)] = True
    level = Level([np.outer(sounding * (500 + 499 * np.sin(np.arange(len(sounding)) / 1.5) ** 3) + 1e-4, np.ones(5))])
    level.audible = sounding
    voice = sounding[np.arange(0, len(sounding), 3.2).astype(int)].astype(np.float32)
    whole = Heard(Span(0, time), {"language": language, "words": words})
    return cut_by_text(text, [whole], voice, level, time, Limits(**limits)), times


def check(text, spoken, heard=None, **options):
    """The clips' texts, once each is seen to be what is said in its clip, and the notes."""
    cuts, times = cuts_of(text, spoken, heard, **options)
    starts, ends = np.array(times).T
    for span in cuts.spans:
        inside = range(np.searchsorted(ends, span.start), np.searchsorted(starts, span.end))
        assert span.start <= starts[inside[0]] and ends[inside[-1]] <= span.end
        assert re.sub(r"\W", "", span.text) == re.sub(r"\W", "", "".join(spoken[at] for at in inside))
    kept = sum(span.end - span.start for span in cuts.spans)
    assert kept + sum(cuts.left_out.values()) == pytest.approx(times[-1][1] + 0.6)
    return [span.text for span in cuts.spans], " ".join(cuts.notes + unread(text, cuts.read))


def test_a_wrapped_text_with_a_header_gives_its_sentences():
    wrapped = re.sub(r"(.{30,}?) ", "\\1\n", " ".join(LINES))
    text = f"The Project Gutenberg eBook of Mills\n\nI.\n\n{wrapped}\n\n* * *\n\nEnd of the book. Its licence follows."
    texts, notes = check(text, [ASIDE, *LINES])
    assert texts == LINES
    assert "from 0.5 to 3.6 s" in notes and "about the telephone" in notes and "lines 1 to 3" in notes


@pytest.mark.parametrize(
    ("spoken", "missing"),
    [
        ([*LINES[:4], ASIDE, *LINES[4:]], []),
        ([*LINES[:4], "Sorry again.", *LINES[4:]], []),
        ([*LINES[:4], *LINES[3:]], []),
        ([*LINES[:4], *LINES[6:]], [4, 5]),
        ([*LINES[:4], "Every wheel turns, excuse me a moment, slowly, yet never stops.", *LINES[5:]], [4]),
        ([*LINES[:4], "Every wheel, yet never stops.", *LINES[5:]], [4]),
        ([*LINES[:4], "Nobody knows about a purple giraffe.", *LINES[5:]], [4]),
        ([*LINES[6:], *LINES[:6]], []),
    ],
    ids=["aside", "short aside", "repeat", "skip", "aside inside", "skip inside", "other words", "other order"],
)
def test_only_what_is_read_as_written_is_kept(spoken, missing):
    texts, notes = check(" ".join(LINES), spoken)
    assert sorted(texts) == sorted(line for at, line in enumerate(LINES) if at not in missing)
    assert all(LINES[at] in notes for at in missing)


def test_a_repeat_that_the_recogniser_drops_is_in_no_clip():
    texts, _ = check(" ".join(LINES), [*LINES[:4], *LINES[3:]], [*LINES[:4], "", *LINES[4:]])
    assert len(texts) >= 10


@pytest.mark.parametrize("at", [0, 3, 6])
def test_a_lone_word_that_the_recogniser_drops_is_in_no_clip(at):
    texts, _ = check(" ".join(LINES[:6]), [*LINES[:at], "Seven.", *LINES[at:6]], [*LINES[:at], "", *LINES[at:6]])
    assert len(texts) >= 4


def test_a_word_that_is_broken_over_two_lines_gains_no_space():
    lines = [LINES[0], "It was a well-known mill - or so we thought.", LINES[1]]
    assert check(" ".join(lines).replace("- ", "-\n").replace("l-k", "l-\r\n  k"), lines)[0] == lines


def test_an_unspoken_word_between_sentences_is_in_no_clip():
    assert check(" ".join([*LINES[:3], "Yes.", *LINES[3:6]]), LINES[:6])[0] == LINES[:6]


def test_numbers_and_abbreviations_keep_their_spelling():
    lines = [LINES[0], "Then Mr. Hale paid us $25 for it in 1984.", LINES[1]]
    heard = [LINES[0], "then mister hail paid us twenty five dollars for it in nineteen eighty four", LINES[1]]
    assert check(" ".join(lines), lines, heard)[0] == lines


@pytest.mark.parametrize(
    ("lines", "between", "language"),
    [
        (
            ["“Come in out of the rain,” he said.", "“Will you not stay with us?”", "(She would not do that.)"],
            " ",
            "en",
        ),
        (["Il a dit tout bas : « Viens ici. »", "« Je ne veux pas venir ! »", "— Alors reste où tu es."], " ", "fr"),
        (["他说：“今天的天气很好。”", "“我们一起去公园散步吧！”", "於是大家都出門了。"], "", "zh"),
        (["वह आज सुबह घर गया था।", "बारिश अभी तक नहीं रुकी है।"], " ", "hi"),
    ],
)
def test_marks_stay_on_their_side_in_any_script(lines, between, language):
    heard = [re.sub("[“”«»()—!:]", "", line).replace("於", "于").replace("門", "门") for line in lines]
    assert check(between.join(lines), lines, heard, language=language)[0] == lines


def test_a_long_sentence_is_cut_at_its_phrases():
    phrases = [line[:-1].lower().replace(",", "") + "," for line in LINES]
    cuts, _ = cuts_of(" ".join(phrases), phrases, max_seconds=8)
    assert all(span.end - span.start <= 8 + 1e-9 for span in cuts.spans)
    assert " ".join(span.text for span in cuts.spans) == " ".join(phrases)


def test_another_text_gives_nothing():
    cuts, _ = cuts_of(" ".join(LINES[6:]), LINES[:6])
    assert not cuts.spans and max(cuts.left_out, key=cuts.left_out.get) == "not in the text"


def test_a_weak_recogniser_finds_a_chapter_with_refrains_in_a_book():
    dice, words = random.Random(0), sorted(set(re.findall("[a-z]+", " ".join(LINES).lower())))
    book = [" ".join(dice.choices(words, k=12)).capitalize() + "." if n % 4 else LINES[0] for n in range(3000)]

    def misheard(word):
        return word if dice.random() > 0.2 else word[:-2] + dice.choice(["", "s", "ed", "er a"])

    chapter = book[1500:1700]
    texts, _ = check(" ".join(book), chapter, [" ".join(map(misheard, line.split())) for line in chapter])
    assert len(" ".join(texts)) > 0.95 * len(" ".join(chapter))


def test_a_text_that_is_all_repeats_is_followed():
    assert check(" ".join(LINES * 40), LINES * 40)[0] == LINES * 40


@pytest.fixture
def by_text():
    try:
        find_model("openai/whisper-tiny")
    except SettingError as error:
        pytest.skip(str(error))
    return "text:model=openai/whisper-tiny,language=en"


def test_chapters_are_cut_by_their_book_and_an_edit_is_not_heard_again(tmp_path, by_text):
    samples, words = reading(11, 1.0, 0, 0.6, 1, 0.6, 2, 0.6, 3)
    write_audio(tmp_path / "in/mill/1.wav", samples)
    write_audio(tmp_path / "in/other/untold.wav", samples[:8000])

    def build(lines):
        (tmp_path / "in/mill/book.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        return melmill.build(tmp_path / "in", tmp_path / "store", ["audio"], cut=by_text, prune=True)

    summary = build(LINES[:8])
    store = melmill.open(tmp_path / "store")
    assert [clip["text"] for clip in store] == LINES[:4] and not summary.skipped
    for clip, own in zip(store, words[1:], strict=True):
        start, end = (int(time) / 1000 for time in clip["id"].rpartition("_")[2].split("-"))
        assert own[0][0] - 0.6 < start <= own[0][0] and own[-1][1] - 0.02 <= end < own[-1][1] + 0.6
    assert "sounds just right" in summary.cutting.notes["mill/1"][0]
    assert [(each.id, each.cause) for each in summary.failed] == [("other/untold", "no text")]
    assert "untold.txt" in summary.failed[0].detail

    assert not +build(LINES[:8]).cutting.computed
    assert +build([LINES[0], *LINES[2:8]]).cutting.computed == {"cuts": 1}
    assert [clip["text"] for clip in melmill.open(tmp_path / "store")] == [LINES[0], *LINES[2:4]]


def test_a_book_is_found_in_an_archive(tmp_path):
    write_audio(tmp_path / "in/audio/1.wav", reading(0.5)[0])
    (tmp_path / "in/book.txt").write_text(LINES[0])
    corpus = read_corpus(shutil.make_archive(tmp_path / "mill", "zip", tmp_path / "in"))
    assert whole_text(Books(str(corpus.root)).beside(corpus.clips[0].path)) == LINES[0]


KILLED = """
import os, sys, melmill
def kill(status):
    if status.stage == "Listening":
        os.kill(os.getpid(), 9)
melmill.build(*sys.argv[1:3], "audio", cut=sys.argv[3], watcher=kill, jobs=1)
"""


def test_a_killed_build_keeps_its_cut_and_a_cluster_finishes_it(tmp_path, by_text):
    distributed = pytest.importorskip("distributed")
    write_audio(tmp_path / "in/1.wav", reading(0.5, 0, 0.6, 1)[0])
    write_audio(tmp_path / "in/2.wav", reading(0.5, 3)[0])
    (tmp_path / "in/a.txt").write_text("\n".join(LINES[:2]))
    (tmp_path / "in/b.txt").write_text("\n".join(LINES[2:4]))
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path / "in", tmp_path / "store", by_text])
    assert killed.returncode == -signal.SIGKILL

    here = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **here) as client:
        cutting = melmill.build(tmp_path / "in", tmp_path / "store", "audio", scheduler=client).cutting
        melmill.build(tmp_path / "in", tmp_path / "clustered", "audio", cut="speech", scheduler=client)
    assert (cutting.computed, cutting.reused["detection"]) == ({"detection": 0, "recognition": 2, "cuts": 2}, 2)
    assert [clip["text"] for clip in melmill.open(tmp_path / "store")] == [*LINES[:2], LINES[3]]
    assert cutting.notes == {"b.txt": [f'Not found in the speech, at line 1: "{LINES[2]}"']}
    assert melmill.build(tmp_path / "in", tmp_path / "local", "audio", cut="speech").clips == 2
    assert contents(tmp_path / "clustered") == contents(tmp_path / "local")
