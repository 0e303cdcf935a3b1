"""The server, as its page and as strangers meet it."""

import base64
import http.client
import json
import os
import signal
import subprocess
import tarfile
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pytest
from support import COMMAND, noise, run, write_audio

import melmill
from melmill.store.locks import hold_for_writing


def request(url, body=None, path=None, **headers):
    parts = urlsplit(url)
    assert parts.port, "the server gave no address"
    with closing(http.client.HTTPConnection("127.0.0.1", parts.port)) as connection:
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        connection.request("GET" if body is None else "POST", path or parts.path, body, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def call(server, name, **asked):
    status, body, _ = request(getattr(server, "url", server) + name, json.dumps(asked))
    return json.loads(body) if status == 200 else body.decode()


def listed(server, **query):
    return [row["id"] for row in call(server, "page", query=query, list_name=repr(query), count=100)["rows"]]


def decide(server, id, **parts):
    return call(server, "decide", id=id, samples=call(server, "rows", ids=[id])["rows"][0]["samples"], **parts)


def tones(exhibit):
    """The frequency in the middle of each second of its sound."""
    samples, rate = melmill.load(base64.b64decode(exhibit["audio"].partition(",")[2]))
    seconds = (samples[round((n + 0.25) * rate) :][: rate // 2] for n in range(round(len(samples) / rate)))
    return [2 * int(np.abs(np.fft.rfft(second)).argmax()) for second in seconds]


def test_only_the_users_own_page_gets_in(server, store):
    status, page, headers = request(server.url)
    assert status == 200 and b"ann/3" not in page and server.url.startswith("http://127.0.0.1:")
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    token, body = urlsplit(server.url).path, json.dumps({"ids": ["ann/0"]})
    for path in ("/", "/rows", token[:-2] + "/", "/%C3%A9/", "/decisions.jsonl"):
        assert request(server.url, path=path)[0] == request(server.url, body, path + "rows")[0] == 403
    for name in ("decisions.jsonl", "../corpus/ann/0.wav", "index/", "rows"):
        assert request(server.url, path=token + name)[0] == 404
    for strange in (
        {"Host": f"elsewhere.test:{server.port}"},
        {"Host": "localhost.elsewhere.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert request(server.url + "rows", body, **strange)[0] == 403
    # As it looks through a port that SSH forwards.
    assert request(server.url + "rows", body, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200
    assert "no longer in the store" in call(server, "exhibit", id=str(store.parent / "corpus/ann/0.wav"))
    assert [request(server.launch_url)[0] for _ in range(2)] == [303, 403]


def test_what_is_no_request_is_refused(server):
    for body in ("", "[", '{"ids": 3}', b'{"ids": ["\xff"]}', json.dumps({"ids": ["a"] * 5000}), "[" * 100_000):
        assert request(server.url + "rows", body)[0] == 400
    assert request(server.url + "rows", "{}", Content_Type="text/plain")[0] == 415
    assert request(server.url + "rows", "", Content_Length=str(1 << 30))[0] == 413
    for query, cause in (
        ({"sort": "nothing"}, "unknown column"),
        ({"filters": {"score": "high"}}, "cannot filter numbers"),
        ({"where": "id IN (SELECT 'a')"}, "subquery"),
    ):
        assert cause in call(server, "page", query=query, list_name="")


def test_searching_sorting_and_filtering(server):
    for search, ids in {
        "NAIVE lodz strasse": ["ann/3"],
        "がか": ["ann/4"],
        "かか": [],
        "no bytes": ["void"],
        "silent": ["hush"],
        "%": [],
    }.items():
        assert listed(server, search=search) == ids
    assert listed(server, speaker="ann", sort="id", descending=True) == [f"ann/{n}" for n in range(14, -1, -1)]
    assert listed(server, sort="seconds", descending=True)[:2] == ["long", "cut"]
    for descending in (False, True):
        assert listed(server, sort="score", descending=descending)[-3:] == ["hush", "cut", "long"]
    assert listed(server, filters={"score": ">= 6", "speaker": "B"}) == ["bo/20", "bo/27"]
    assert listed(server, filters={"score": "1 to 2"}, where="speaker = 'bo'") == [
        f"bo/{n}" for n in (15, 16, 22, 23, 29)
    ]
    page = call(server, "page", query={"filters": {"score": ""}}, list_name="a", count=4, around="bo/20")
    assert [row["cells"]["score"] for row in page["rows"]] == [5, 6, 0, 1] and (page["offset"], page["count"]) == (
        19,
        33,
    )


def test_a_list_holds_still_while_its_clips_are_decided(server, store):
    asked = {"query": {"tab": "undecided"}, "list_name": "a", "count": 2}
    assert [row["id"] for row in call(server, "page", **asked)["rows"]] == ["ann/0", "ann/1"]
    with hold_for_writing(store):
        decide(server, "ann/0", verdict="drop")
    melmill.decide(store, "ann/1", text="Überraschung")
    assert [row["id"] for row in call(server, "page", **asked, offset=2)["rows"]] == ["ann/2", "ann/3"]
    assert listed(server, tab="undecided")[0] == "ann/2" and melmill.open(store).dropped.ids == ["ann/0"]
    assert listed(server, search="uberraschung") == ["ann/1"] and "ann/1" not in listed(server, search="clip")


def test_a_cut_clip_is_heard_with_the_seconds_around_it(server, store):
    assert tones(call(server, "exhibit", id="cut")["exhibit"]) == [1000]
    around = call(server, "exhibit", id="cut", around=True)["exhibit"]
    assert tones(around) == [980, 990, 1000, 1010, 1020] and (around["start"], around["end"]) == (-2, 3)
    assert tones(call(server, "exhibit", id="long", start=42)["exhibit"]) == [720, 730, 740]
    (store.parent / "corpus/talk.flac").unlink()
    stored = call(server, "exhibit", id="cut", around=True)["exhibit"]
    assert tones(stored) == [1000] and stored["notes"][0] == "The source audio has gone."


def test_it_follows_a_build_and_decides_only_about_what_was_heard(server, store, rebuild):
    before, (heard,) = call(server, "poll"), call(server, "rows", ids=["ann/0"])["rows"]
    decide(server, "ann/0", verdict="drop")
    write_audio(store.parent / "corpus/ann/0.wav", noise(7000, seed=99))
    rebuild()
    assert call(server, "poll")["build"] != before["build"] and listed(server, tab="aside") == ["ann/0"]
    assert "listen to it again" in call(server, "decide", id="ann/0", samples=heard["samples"], verdict="keep")
    change = call(server, "aside", id=None, apply=True)["change"]
    assert melmill.open(store).dropped.ids == ["ann/0"]
    call(server, "undo", change=change)
    call(server, "aside", id="ann/0", apply=False)
    assert melmill.decisions(store) == []


def test_a_clip_inside_an_archive_plays(store, tmp_path):
    write_audio(tmp_path / "talk.wav", *melmill.load(tmp_path / "corpus/talk.flac"))
    with tarfile.open(tmp_path / "talks.tar", "w") as archive:
        archive.add(tmp_path / "talk.wav", "talk.wav")
    melmill.build(tmp_path / "talks.tar", tmp_path / "packed", ["whisper"])
    with melmill.review.serve(tmp_path / "packed") as server:
        (id,) = listed(server)
        assert tones(call(server, "exhibit", id=id, start=97)["exhibit"]) == [1170, 1180, 1190]


def test_a_port_that_is_taken(server, store):
    result = run("review", store, "--port", server.port)
    assert result.exit_code == 2 and f"cannot use port {server.port}: Address already in use" in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_command_and_its_ending(store, ending):
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "BROWSER"}
    with subprocess.Popen(
        [*COMMAND, "review", store],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=headless,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert "change" in decide(process.stdout.readline().strip(), "ann/0", verdict="drop")
        finally:
            process.send_signal(ending)
        said = process.stderr.read()
    assert melmill.open(store).dropped.ids == ["ann/0"] and "Traceback" not in said
    assert process.returncode == (0 if ending == signal.SIGINT else -ending)
