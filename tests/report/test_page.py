"""The page in a real browser."""

import shlex
import shutil

import defects
import numpy as np
import pytest
from browsers import watched
from msgspec.structs import replace
from praatio import textgrid
from support import EXAMPLES, run, tone, write_audio

import melmill
import melmill.report

NAME = "<img src=x onerror=alert(1)>"
TEXT = "</script><!--<script>alert(1)</script><q>$data"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    corpus = shutil.copytree(EXAMPLES / "speech", folder / "corpus")
    defects.overdrive(corpus / "linda/001.flac")
    defects.telephone(corpus / "john/003.flac")
    defects.copy(corpus / "cori/003.flac", "again.wav")
    (corpus / "cori/002.txt").write_text(TEXT)
    for path in (corpus / "cori").glob("002.*"):
        path.rename(path.with_stem(NAME))
    (corpus / f"john/{NAME}.wav").touch()
    melmill.build(corpus, folder / "<i>store", ["whisper", "pitch", "alignment:text=false"])
    (corpus / "john/003.flac").unlink()
    assert run("report", folder / "<i>store", "-o", folder / "report.html").exit_code == 0
    return folder / "report.html"


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """A report of more clips than it draws."""
    folder = tmp_path_factory.mktemp("crowd")
    write_audio(folder / "corpus/a.wav", tone(1600))
    melmill.build(folder / "corpus", folder / "my store", ["whisper"])
    texts = {3: "so " * 200 + "a naïve Łódź Straße", 4: "がか"}

    def vary(record, n):
        levels = replace(record.levels, sample_hash=n, fingerprint=0)
        return replace(record, id=f"it's {n}", speaker=str(n % 2), text=texts.get(n), levels=levels)

    defects.multiply(folder / "my store", 230, vary)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("melmill.report.choice.MOST_CLIPS", 10)  # drawing them is the slow part
        yield melmill.report.report(folder / "my store", folder / "report.html").path


@pytest.fixture
def visit(tab):
    """Opens a page, and fails the test if that logs anything, shows a dialog or asks for another file."""
    allowed = []

    def visit(path, width=1280, height=720, scheme="light"):
        allowed.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": height})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri())
        return tab

    with watched(tab, allowed):
        yield visit


def ids(page):
    return page.locator("#clips .opener").all_inner_texts()


def click(page, name):
    page.locator("#clips").get_by_role("button", name=name).first.click()


def test_sorting_searching_and_filtering(visit, report):
    page, store = visit(report), melmill.open(report.parent / "<i>store")
    assert ids(page)[0] == "linda/001" and set(ids(page)) == set(store.select(flags="suspect").ids)
    click(page, "duplicate")
    assert ids(page) == ["cori/again"] and "The copy that is kept: cori/003" in page.inner_text(".panel")
    click(page, "All clips")
    seconds = dict(zip(store.ids, store.seconds.round(2), strict=True))
    for descending in (False, True):
        click(page, "Length")
        assert [seconds[id] for id in ids(page)] == sorted(seconds.values(), reverse=descending)
    page.fill("input", "WHEEL john")
    assert ids(page) == ["john/001"]
    click(page, "Suspects")
    assert ids(page) == []
    click(page, "1 more in all clips")
    assert ids(page) == ["john/001"]
    page.fill("input", "")
    assert len(ids(page)) == len(store)
    page.locator("#speakers").get_by_role("button", name="linda").click()
    assert sorted(ids(page)) == store.select(speakers="linda").ids


def test_a_clip_is_drawn_and_plays(visit, report):
    page = visit(report)
    page.wait_for_function("() => document.querySelector('audio').readyState >= 1")
    seconds = len(melmill.load(EXAMPLES / "speech/linda/001.flac")[0]) / 22050
    assert page.locator("audio").evaluate("audio => audio.duration") == pytest.approx(seconds, abs=0.03)
    assert page.locator(".plot img").evaluate("image => image.naturalWidth") > 100
    assert " ".join(page.locator(".spoken button").all_text_contents()) == "fine flour makes good bread they say"
    assert page.locator(".track, .boundaries").count() == 2 and "kHz" in page.inner_text(".axis.frequency")
    page.click(".plot")
    page.wait_for_function(f"() => document.querySelector('audio').currentTime > {seconds / 2 + 0.1}")
    click(page, "john/003")
    gone = page.locator(".panel", has_text="The source audio has gone")
    assert (gone.locator("img").count(), gone.locator("audio").count()) == (1, 0)


def test_markup_stays_text(visit, report):
    page = visit(report)
    page.fill("input", "onerror")
    click(page, f"cori/{NAME}")
    assert page.inner_text(".transcript") == TEXT and page.inner_text("h1") == "<i>store"
    assert f"john/{NAME}" in page.inner_text("#failures")
    assert page.locator("img:not([src^='data:']), .transcript *, h1 *").count() == 0
    assert page.locator("script").count() == 2


def test_it_fits_a_narrow_window_in_light_and_dark(visit, report):
    reds = {}
    for scheme in ("light", "dark"):
        page = visit(report, 360, 700, scheme)
        click(page, "Zoom")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        colours = page.evaluate("[getComputedStyle(document.body)].flatMap(s => [s.color, s.backgroundColor])")
        reds[scheme] = [int(colour[4:].split(",")[0]) for colour in colours]
    assert max(reds["light"][0], reds["dark"][1]) < 60 and min(reds["light"][1], reds["dark"][0]) > 200


def test_skipped_audio_is_listed(visit, tmp_path):
    corpus = shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus")
    (corpus / "clips.csv").write_text("path,text\n001.flac,Hello\n")
    melmill.build(corpus, tmp_path / "store", ["whisper"])
    assert "Skipped: 3" in run("info", tmp_path / "store").stdout
    run("report", tmp_path / "store", "-o", tmp_path / "report.html")
    assert "3 inputs" in visit(tmp_path / "report.html").inner_text("#skipped")


def test_a_page_with_failures_and_no_clips(visit, tmp_path):
    shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus")
    (tmp_path / "corpus/a.wav").touch()
    run("build", tmp_path / "corpus", tmp_path / "store", "-f", "whisper")
    assert run("report", tmp_path / "store", "-o", tmp_path / "report.html", "--where", "seconds < 0").exit_code == 0
    page = visit(tmp_path / "report.html")
    assert "empty" in page.inner_text("#failures") and "Only the clips where seconds < 0" in page.inner_text("main")


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def press(page, name, within="#clips"):
    page.locator(within).get_by_role("button", name=name).first.press("Enter")


def test_the_command_for_a_clip_that_is_not_drawn_runs_as_it_stands(visit, crowd, monkeypatch):
    page = visit(crowd)
    page.fill("input", "229")
    click(page, "it's 229")
    program, *arguments = shlex.split(page.inner_text(".panel code"))
    monkeypatch.chdir(crowd.parent)
    assert program == "melmill" and run(*arguments).exit_code == 0
    page = visit(crowd.parent / "my store-report.html")
    assert ids(page) == ["it's 229"] and page.locator("audio").count() == 1


def test_the_red_counts_lead_to_what_they_count(visit, report):
    page = visit(report)
    assert page.locator("#failures").get_by_text(f"john/{NAME}").first.bounding_box()["y"] < 400
    press(page, "failed input", "#totals")
    assert "empty" in focused(page) and page.get_by_text("the file has no bytes").is_visible()
    suspects = ids(page)
    click(page, "All clips")
    press(page, "suspects", "#totals")
    assert ids(page) == suspects and focused(page).startswith("Suspects")


def test_search_finds_failed_inputs(visit, report):
    page = visit(report)
    page.fill("input", "no bytes")
    click(page, "1 failed input found")
    assert page.get_by_text("the file has no bytes").is_visible()


def test_search_reads_whole_transcripts_and_needs_no_accents(visit, crowd):
    page = visit(crowd)
    for query, found in {"naive": [3], "NAÏVE": [3], "lodz strasse": [3], "がか": [4], "かか": []}.items():
        page.fill("input", query)
        assert ids(page) == [f"it's {n}" for n in found]


def test_at_full_zoom_every_label_can_be_read(visit, tmp_path):
    corpus = shutil.copytree(EXAMPLES / "speech/john", tmp_path / "corpus")
    defects.misalign(corpus / "001.flac", 10)  # phones of 10 ms
    melmill.build(corpus, tmp_path / "store", ["alignment"])
    page = visit(melmill.report.report(tmp_path / "store", tmp_path).path, 360, 700)
    page.wait_for_selector(".cramped", state="attached")
    click(page, "Zoom")
    page.wait_for_selector(".cramped", state="detached")
    assert page.locator(".tier button").evaluate_all(
        "all => all.length > 20 && all.every(b => b.scrollWidth <= b.clientWidth)"
    )


def test_a_word_or_a_phone_plays_alone_by_mouse_or_keys(visit, report):
    grid = textgrid.openTextgrid(EXAMPLES / "speech/linda/001.TextGrid", includeEmptyIntervals=False)
    page = visit(report)
    audio = page.locator("audio")

    def assert_played(interval):
        page.wait_for_function("() => document.querySelector('audio').paused")
        played = audio.evaluate("audio => [audio.played.start(0), audio.played.end(0)]")
        assert played[0] == pytest.approx(interval.start, abs=0.002)
        assert interval.end - 0.002 <= played[1] < interval.end + 0.5  # a busy machine is late to stop

    page.locator(".spoken button").nth(2).click()
    assert_played(grid.getTier("words").entries[2])
    page.locator(".phones button").first.focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert_played([phone for phone in grid.getTier("phones").entries if phone.label.isupper()][1])
    page.keyboard.press("Tab")
    assert focused(page) == "makes"


def test_zooming_and_sorting_keep_the_place(visit, report):
    page = visit(report, 700, 900)
    word = page.locator(".spoken button", has_text="they")
    word.click()
    page.wait_for_function("() => document.querySelector('audio').paused")
    for button in ("Zoom", "Zoom", "Zoom", "Length", "Length"):
        click(page, button)
        assert 0 < word.bounding_box()["x"] < 700
    assert page.locator(".scroller").evaluate("element => element.scrollLeft") > 200


def test_sorting_keeps_the_rows_shown_and_the_open_clip(visit, crowd):
    page = visit(crowd)
    page.fill("input", "it's")
    press(page, "Show more")
    assert focused(page) == ids(page)[20]
    click(page, "it's 0")
    for _ in range(2):
        page.locator("th.id button").click()
    assert ids(page) == [f"it's {n}" for n in (*range(229, 109, -1), 0)] and page.locator("audio").count() == 1
    press(page, "Show more")
    press(page, "Show more")
    assert focused(page) == "it's 9" and len(ids(page)) == 230


def test_focus_follows_the_choice_of_a_speaker(visit, report):
    page = visit(report)
    press(page, "linda", "#speakers")
    assert focused(page) == "speaker linda ×"
    page.keyboard.press("Enter")
    assert focused(page).startswith("All clips") and len(ids(page)) == 13


def test_stray_pitch_does_not_stretch_the_axis_but_a_high_voice_does(visit, tmp_path):
    write_audio(tmp_path / "corpus/stray.wav", np.r_[tone(32000, 200), tone(1600, 900)])
    write_audio(tmp_path / "corpus/high.wav", np.r_[tone(16000, 200), tone(16000, 750)])
    melmill.build(tmp_path / "corpus", tmp_path / "store", ["pitch"])
    assert melmill.open(tmp_path / "store")["stray"]["pitch"].max() > 850
    for id, top in {"stray": "400", "high": "800"}.items():
        page = visit(melmill.report.report(tmp_path / "store", tmp_path, clips=id).path)
        assert page.locator(".axis.pitch span").all_inner_texts()[-1] == top


def test_values_are_under_their_headings_in_a_narrow_window(visit, report):
    page = visit(report, 360, 700)
    click(page, "All clips")
    edges = "cells => cells.map(cell => cell.getBoundingClientRect()).map(box => [box.left, box.right])"
    assert page.locator(".table").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    headings = page.locator("#clips th").evaluate_all(edges)
    for row in page.locator("#clips .clip").all():
        assert row.locator("td").evaluate_all(edges) == headings
