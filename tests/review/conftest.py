import shutil

import numpy as np
import pytest
from support import noise, tone, write_audio

import melmill

MARKUP = "</script><img src=x onerror=alert(1)>"
FEATURES = ["audio", "characters"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Clips `ann/0` to `bo/29`, a silent one, an empty file, and a talk whose second n has a tone of 200 + 10 n Hz."""
    folder = tmp_path_factory.mktemp("review")
    texts = {3: "so " * 200 + "a naïve Łódź Straße", 4: "がか", 5: MARKUP, 6: "مرحبا بالعالم"}
    rows = ["id,path,speaker,text,start,end,score"]
    for n in range(30):
        speaker = "ann" if n < 15 else "bo"
        write_audio(folder / f"corpus/{speaker}/{n}.wav", noise(6000 + 100 * n, seed=n))
        rows.append(f"{speaker}/{n},{speaker}/{n}.wav,{speaker},{texts.get(n, f'clip {n}')},,,{n % 7}")
    write_audio(folder / "corpus/hush.wav", np.zeros(8000))
    write_audio(folder / "corpus/talk.flac", np.concatenate([tone(8000, 200 + 10 * n, 8000) for n in range(100)]), 8000)
    (folder / "corpus/void.wav").touch()
    rows += ["hush,hush.wav,cy,hush,,,", "void,void.wav,cy,void,,,"]
    rows += ["cut,talk.flac,cy,cut,80,81,", "long,talk.flac,cy,long,10,55,"]
    (folder / "corpus/clips.csv").write_text("\n".join(rows))
    assert len(melmill.build(folder / "corpus", folder / "store", FEATURES).failed) == 1
    return folder


@pytest.fixture
def rebuild(built, tmp_path):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    return lambda: melmill.build(tmp_path / "corpus", tmp_path / "store", FEATURES)


@pytest.fixture
def store(rebuild, tmp_path):
    rebuild()
    return tmp_path / "store"


@pytest.fixture
def server(store, monkeypatch):
    monkeypatch.setattr("melmill.review.session._REST", 0)  # a busy machine would seem a large store
    with melmill.review.serve(store) as server:
        yield server
