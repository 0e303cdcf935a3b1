"""Reviewing in real browsers."""

import msgspec
import pytest
from browsers import firefox, watched
from playwright.sync_api import expect
from support import noise, write_audio

import melmill
from melmill.features.contract import Feature, Layout
from melmill.features.request import Request

PLAYS = "document.querySelector('audio')?.played.length > 0"
OPEN = "document.querySelector('.clip.open .opener')?.textContent"


@pytest.fixture
def page(tab, server):
    """At the first of all the clips. The test fails if a script does, or if anything else is asked for."""
    expect.set_options(timeout=30_000)
    tab.set_viewport_size({"width": 1280, "height": 720})
    with watched(tab, [server.url], logged="Content Security"):
        tab.goto(server.url)
        tab.get_by_role("button", name="All clips").click()
        at(tab, "ann/0")
        yield tab


def at(page, id):
    expect(page.locator(".clip.open .opener")).to_have_text(id)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def decided(store):
    return [(each.id, each.verdict, each.text, each.speaker) for each in melmill.decisions(store)]


def test_a_pass_by_keys_alone(page, store):
    press(page, "k", "d", "t")
    expect(page.locator("textarea")).to_be_focused()
    page.keyboard.type(" kd")
    press(page, "Enter")
    at(page, "ann/3")
    page.wait_for_function(f"() => {PLAYS}")
    press(page, "s")
    expect(page.locator(".words input")).to_be_focused()
    page.keyboard.type("dee")
    press(page, "Shift+Enter")
    expect(page.locator(".clip.open .speaker")).to_have_text("dee")
    done = [("ann/0", "keep", None, None), ("ann/1", "drop", None, None), ("ann/2", None, "clip 2 kd", None)]
    assert decided(store) == [*done, ("ann/3", None, None, "dee")]

    press(page, *["ArrowDown"] * 20)  # past the first page
    at(page, "bo/23")
    expect(page.locator(".clip.open")).to_be_in_viewport()
    page.wait_for_function("() => location.hash.includes('bo%2F23')")
    page.reload()
    at(page, "bo/23")
    press(page, "u", "Control+z")
    at(page, "ann/2")
    expect(page.locator(".transcript")).to_have_text("clip 2")
    assert decided(store) == done[:2]


def test_a_pass_by_mouse_in_a_narrow_window(page, store):
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("select", "score")
    page.get_by_label("Filter", exact=True).fill("6")
    press(page, "Enter")
    expect(page.locator(".opener")).to_have_text(["ann/6", "ann/13", "bo/20", "bo/27"])
    assert page.locator(".transcript").evaluate("text => getComputedStyle(text).direction") == "rtl"
    page.click("footer .is-drop")
    at(page, "ann/13")
    press(page, "Space")  # which plays, and does not press Drop again
    page.locator("th.id button").click()
    page.locator("th.id button").click()
    expect(page.locator(".opener")).to_have_text(["bo/27", "bo/20", "ann/13", "ann/6"])
    at(page, "ann/13")
    assert decided(store) == [("ann/6", "drop", None, None)]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_role("button", name="score 6").click()
    page.get_by_role("searchbox").fill("cut cy")
    at(page, "cut")
    page.click("footer .is-around")
    expect(page.locator(".outside")).to_have_count(2)


def test_markup_stays_text_and_an_input_method_keeps_its_keys(page, store):
    page.get_by_role("button", name="ann/5").click()
    expect(page.locator(".transcript")).to_have_text(melmill.open(store)["ann/5"]["text"])
    press(page, "t")
    page.fill("textarea", "<b>")
    composer = page.context.new_cdp_session(page)
    composer.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    composer.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    composer.send("Input.insertText", {"text": "日本"})
    press(page, "Shift+Enter")
    expect(page.locator(".transcript")).to_have_text("<b>日本")
    assert page.locator("img:not([src^='data:']), .transcript *, q *").count() == 0
    composer.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "в", "code": "KeyD"})
    at(page, "ann/6")
    assert decided(store) == [("ann/5", "drop", "<b>日本", None)]


def test_a_failed_save_is_shown_and_loses_neither_the_place_nor_the_typing(page, store, server):
    (store / "decide.lock").mkdir()
    press(page, "d")
    expect(page.get_by_role("alert")).to_contain_text("Not saved (dropped ann/0): cannot write")
    server.close()
    press(page, "t")
    page.fill("textarea", "typed")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Not saved (corrected the text of ann/0): the server does not")
    at(page, "ann/0")
    assert page.input_value("textarea") == "typed" and decided(store) == []


def test_the_page_follows_other_deciders_and_builds(page, store, rebuild):
    melmill.decide(store, "ann/0", "drop")
    expect(page.locator(".clip.open .is-dropped")).to_be_visible()
    write_audio(store.parent / "corpus/ann/0.wav", noise(16000, seed=99))
    rebuild()
    expect(page.locator(".clip.open .seconds")).to_have_text("1.0 s")
    page.wait_for_function("() => document.querySelector('audio')?.duration > 0.9")
    page.get_by_role("button", name="Apply again").click()
    expect(page.locator(".clip.open .is-dropped")).to_be_visible()
    assert melmill.open(store).dropped.ids == ["ann/0"]


def test_the_recognisers_text_stands_beside_a_persons_and_can_be_taken(page, store):
    class Ear(Feature):
        gives_text, layout = True, Layout("text")

        def compute(self, item):
            return "what was heard"

    press(page, "t")
    expect(page.locator("textarea")).to_be_focused()
    press(page, "Enter")  # with nothing changed
    at(page, "ann/1")
    assert not (store / "decisions.jsonl").exists()
    melmill.build(store.parent / "corpus", store, [Request("ear", {}, Ear(msgspec.defstruct("Settings", [])()))])
    page.reload()
    expect(page.locator(".heard q")).to_have_text("what was heard")
    press(page, "t")
    page.get_by_role("button", name="Take the recogniser's").click()
    press(page, "Shift+Enter")
    expect(page.locator(".heard")).to_have_count(0)
    assert [each.text for each in melmill.decisions(store)] == ["what was heard"]


def test_both_pages_in_firefox(server, store, tmp_path):
    report, enter = melmill.report.report(store, tmp_path / "report.html").path, "\ue007"
    with firefox(tmp_path / "profile") as tab:
        tab.open(report.as_uri())
        tab.wait_for(
            "document.querySelector('audio')?.duration > 0.3 && document.querySelector('img').naturalWidth > 0"
        )
        tab.open(server.url)
        tab.wait_for(OPEN)
        tab.type("/ann")
        tab.wait_for(f"{OPEN} === 'ann/0'")
        tab.type(enter + "d")
        tab.wait_for(f"{OPEN} === 'ann/1' && {PLAYS}")
        tab.type("t")
        tab.wait_for("document.activeElement.matches('textarea')")
        tab.type(" é" + enter)
        tab.wait_for(f"{OPEN} === 'ann/2'")
        tab.type("k")
        tab.wait_for(f"{OPEN} === 'ann/3'")
        tab.type("u")
        tab.wait_for(f"{OPEN} === 'ann/2'")
    assert decided(store) == [("ann/0", "drop", None, None), ("ann/1", None, "clip 1 é", None)] and not tab.logged
