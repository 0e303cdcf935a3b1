"""What people try first: it works, or a melmill error says what to do."""

import numpy as np
import pytest
import torch
from support import noise, python, write_audio
from torch.utils.data import DataLoader, Subset

import melmill
from melmill.torch import BatchSampler, Collate, Crops, loader


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Only `b` has a text, and only `e` another length."""
    root = tmp_path_factory.mktemp("slips")
    for seed, name in enumerate("abcde"):
        write_audio(root / f"corpus/{name}.wav", noise(3000 if name == "e" else 2000, seed), subtype="FLOAT")
    rows = "".join(f"{name},corpus/{name}.wav,,{'bee' * (name == 'b')}\n" for name in "abcde")
    (root / "list.csv").write_text("id,path,speaker,text\n" + rows)
    melmill.build(root / "list.csv", root / "store", "audio")
    return melmill.open(root / "store")


def test_slices_ids_positions_and_masks_select_clips(store):
    assert (store[:3].ids, store[::-2].ids, store[1:][-1]["id"], store[9:].ids) == ([*"abc"], [*"eca"], "e", [])
    for keys in (["d", "b"], ("d", 1), np.array(["d", "b"]), torch.tensor([3, -4]), range(3, 0, -2)):
        assert store.take(keys).ids == store[keys].ids == ["d", "b"]
    mask = [False, True, False, True, False]
    for keys in (mask, np.array(mask), torch.tensor(mask), {"d", "b"}, iter("bd")):
        assert store.take(keys).ids == ["b", "d"]
    assert store[torch.tensor(2)]["id"] == "c" and store[0] not in store
    assert [batch["id"] for batch in loader(store[:2], batch_seconds=9, shuffle=False)] == [["a", "b"]]


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda s: s.take(3), r"store\[:n\]"),
        (lambda s: s.take("a"), "a list of ids"),
        (lambda s: s.take(["a", "z"]), "no clip 'z'"),
        (lambda s: s.take([5]), "no clip at position 5"),
        (lambda s: s.take([True]), "one for each"),
        (lambda s: s.take([0.0]), "a whole number"),
        (lambda s: s[None], "an id or"),
        (lambda s: s[: 0.8 * len(s)], "whole numbers"),
        (lambda s: s["audio"], r"store\[0\]\['audio'\]"),
        (lambda s: s[0][["audio"]], "unknown column"),
        (lambda s: s.read(0, "audio", 0.5, 1.0), "not seconds"),
        (lambda s: s.aligned([0, 1], "audio"), "names no clip"),
        (lambda s: s.trimmed(0, "mel"), "unknown feature"),
        (lambda s: s.statistics(["audio"]), "give one of audio"),
        (lambda s: s.select(max_seconds="30"), "a number of seconds"),
        (lambda s: s.split("10%"), "between 0 and 1"),
        (lambda s: melmill.open([s.path, s.path]), "to melmill.torch.loader"),
        (lambda s: melmill.open(s), r"\.select"),
        (lambda s: loader([s, s], batch_seconds=9, weights=[1]), "each of the 2 stores"),
        (lambda s: loader([s, s], batch_seconds=9, weights=[0, 0]), "not all 0"),
        (lambda s: loader([], batch_seconds=9), "empty"),
        (lambda s: loader(s), "batch_seconds, max_clips or both"),
        (lambda s: loader(s, max_clips=1, labels="openai/whisper-tiny"), "AutoProcessor"),
        (lambda s: loader(Subset(s, [0]), batch_seconds=9), r"store\.take"),
        (lambda s: loader(s, batch_seconds=9, collate_fn=list), "transform"),
        (lambda s: loader(s, batch_seconds=9, transform="pad"), "a function"),
        (lambda s: loader(s, batch_seconds=9).load_state_dict(None), "state_dict"),
        (lambda s: Collate(s.path), r"melmill\.open"),
        (lambda s: Collate(s)(s[0]), "a list of clips"),
        (lambda s: Crops(s.path, 1), r"melmill\.open"),
        (lambda s: BatchSampler([s, s[:1]], 9), "pass the store"),
        (lambda s: list(DataLoader(s, batch_size=5)), "Collate"),
    ],
)
def test_a_slip_is_told_its_remedy(store, slip, remedy):
    with pytest.raises(melmill.MelmillError, match=remedy):
        slip(store)


def test_default_collation_takes_missing_texts(store):
    batch = next(iter(DataLoader(store, batch_size=3)))
    assert (batch["id"], batch["text"]) == (["a", "b", "c"], [None, "bee", None])
    np.testing.assert_array_equal(batch["audio"], [noise(2000, seed) for seed in range(3)])
    crops = next(iter(DataLoader(Crops(store, 0.1), batch_size=5)))
    assert crops["audio"].shape == (5, 1600) and crops["text"] == [None, "bee", None, None, None]


def test_default_collation_needs_no_import_of_melmill_torch(store):
    code = "import melmill, sys; store = melmill.open(sys.argv[1]); from torch.utils.data import DataLoader\n"
    assert python(code + "print(next(iter(DataLoader(store)))['text'])", store.path) == "[None]\n"
