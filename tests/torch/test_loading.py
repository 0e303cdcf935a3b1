import io
import json
import os
import pickle
import socket
from datetime import timedelta
from itertools import islice

import numpy as np
import pytest
import soundfile
import torch
from support import EXAMPLES, noise, python, write_audio
from torch.utils.data import DataLoader

import melmill
from melmill.errors import MissingValueError, SettingError
from melmill.torch import BatchSampler, Collate, loader

FORK = {"num_workers": 2, "multiprocessing_context": "fork"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("loading") / "store"
    melmill.build(EXAMPLES / "speech", path, ["hifigan", "audio"])
    return path


def contents(batches):
    return [(batch["id"], batch["audio"].numpy().tobytes()) for batch in batches]


def test_an_epoch_holds_every_clip_as_it_was_recorded(path):
    batches, seen = loader(path, "audio", batch_seconds=8), []
    for batch in batches:
        assert "hifigan" not in batch
        for id, text, audio, n in zip(batch["id"], batch["text"], batch["audio"], batch["audio_lengths"], strict=True):
            np.testing.assert_array_equal(audio[:n], soundfile.read(EXAMPLES / f"speech/{id}.flac", dtype="float32")[0])
            assert text == (EXAMPLES / f"speech/{id}.txt").read_text().strip()
            seen.append(id)
    assert sorted(seen) == sorted(batches.dataset.ids)
    assert len(seen) == 12


@pytest.mark.parametrize(
    "workers", [FORK | {"persistent_workers": True}, {"num_workers": 1, "multiprocessing_context": "spawn"}]
)
def test_workers_give_the_same_batches_and_crops(path, workers):
    alone, helped = (loader(path, batch_seconds=2, crop_seconds=0.5, **options) for options in ({}, workers))
    epochs = [contents(alone), contents(alone)]
    assert contents(helped) == epochs[0] != epochs[1]
    if "persistent_workers" in workers:
        assert contents(helped) == epochs[1]


@pytest.mark.parametrize("stop", [1, 4, 6])
def test_resuming_gives_just_the_batches_not_yet_handed_over(path, stop):
    def make(**options):
        return loader(path, batch_seconds=1, crop_seconds=0.5, seed=5, **options)

    whole = make()
    epochs = [contents(whole) for _ in range(3)]
    assert len(whole) == 6
    stopped, checkpoint = make(**FORK, prefetch_factor=4), io.BytesIO()
    stopped.set_epoch(1)
    assert contents(islice(stopped, stop)) == epochs[1][:stop]
    torch.save(stopped.state_dict(), checkpoint)

    resumed = make()
    resumed.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True))
    resumed.set_epoch(resumed.epoch)
    assert contents(resumed) == epochs[1][stop:]
    later = make()
    later.load_state_dict(resumed.state_dict())
    assert contents(later) == contents(resumed) == epochs[2]


def test_a_pass_left_early_is_followed_by_a_whole_new_epoch(path):
    whole, cut = loader(path, batch_seconds=8), loader(path, batch_seconds=8)
    next(iter(cut))
    whole.set_epoch(1)
    assert contents(cut) == contents(whole)


@pytest.mark.parametrize(
    ("change", "name"),
    [({"seed": 1}, "seed"), ({"batch_seconds": 9}, "batch_seconds"), ({"rank": 0, "world_size": 2}, "world_size")],
)
def test_a_state_of_other_batches_is_refused(path, change, name):
    state = loader(path, batch_seconds=8).state_dict()
    with pytest.raises(SettingError, match=f"saved with {name}="):
        loader(path, **{"batch_seconds": 8} | change).load_state_dict(state)
    with pytest.raises(SettingError, match="saved with clips="):
        loader(melmill.open(path, speakers="cori"), batch_seconds=8).load_state_dict(state)


def test_a_state_from_before_mixing_resumes(path):
    batches = loader(path, batch_seconds=8)
    saved = {"epoch": 1, "done": 3, "batch_seconds": 8.0, "max_clips": None, "crop_seconds": None, "shuffle": True}
    batches.load_state_dict(saved | {"seed": 0, "world_size": 1, "clips": "12, 93398ac2748332d7"})
    # As the release that saved it went on.
    assert [batch["id"] for batch in batches] == [
        ["linda/001", "cori/004", "john/003"],
        ["linda/004", "cori/001", "linda/002"],
    ]


def test_without_shuffling_crops_stay_the_same(path):
    batches = loader(path, batch_seconds=2, crop_seconds=0.5, shuffle=False)
    assert contents(batches) == contents(batches)


def test_transform_runs_in_the_workers(path):
    assert os.getpid() not in set(loader(path, batch_seconds=8, transform=lambda batch: os.getpid(), **FORK))


def train_as_rank(rank, path, folder):
    meeting = f"file://{folder}/meeting"
    torch.distributed.init_process_group("gloo", meeting, timedelta(seconds=60), world_size=2, rank=rank)
    ids = []
    for batch in loader(path, batch_seconds=10):
        torch.distributed.all_reduce(batch["audio"].mean())  # fails unless the other rank has a batch too
        ids.append(batch["id"])
    (folder / f"{rank}.json").write_text(json.dumps(ids))


def test_two_ranks_keep_in_step_and_share_the_clips(path, tmp_path, monkeypatch):
    assert len(loader(path, batch_seconds=10)) % 2
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))
    torch.multiprocessing.start_processes(train_as_rank, (path, tmp_path), nprocs=2, start_method="fork")
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == len(second)
    assert sorted(id for batch in first + second for id in batch) == sorted(melmill.open(path).ids)


def test_the_parts_work_in_a_plain_dataloader(path):
    store = melmill.open(path)
    batches = DataLoader(store, batch_sampler=BatchSampler(store.seconds, 8), collate_fn=Collate(store), **FORK)
    assert contents(batches) == contents(loader(store, batch_seconds=8))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files in /proc")
def test_workers_get_no_copy_of_the_index_and_keep_few_files_open(tmp_path, monkeypatch):
    monkeypatch.setattr("melmill.store.values.OPEN_FILES", 3)
    sizes = []
    for build in range(12):  # each leaves a shard of its own
        for n in range(10):
            write_audio(tmp_path / f"corpus/{build}-{n}.wav", noise(400, seed=10 * build + n))
        melmill.build(tmp_path / "corpus", tmp_path / "store", ["audio"])
        if build in (0, 11):
            sizes.append(len(pickle.dumps(melmill.open(tmp_path / "store"))))
    assert sizes[0] == sizes[1]
    assert len(list((tmp_path / "store/features").rglob("*.arrow"))) > 3

    def open_shards(batch):
        targets = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
        return sum(target.startswith(str(tmp_path.resolve() / "store/features")) for target in targets)

    assert max(loader(tmp_path / "store", batch_seconds=0.2, transform=open_shards, **FORK)) == 3


def test_clips_that_lack_a_feature_are_not_dropped_unasked(tmp_path):
    write_audio(tmp_path / "corpus/a.wav", noise(4000))
    melmill.build(
        tmp_path / "corpus", tmp_path / "store", ["audio", melmill.feature(lambda x, rate: x[:2], name="own")]
    )
    write_audio(tmp_path / "corpus/b.wav", noise(4000, seed=1))
    melmill.build(tmp_path / "corpus", tmp_path / "store", ["audio"])
    with pytest.raises(MissingValueError, match=r"1 of the 2 clips .* have no own"):
        loader(tmp_path / "store", batch_seconds=8)
    assert [batch["id"] for batch in loader(tmp_path / "store", "own", batch_seconds=8)] == [["a"]]


@pytest.mark.parametrize(("option", "message"), [("batch_size", "max_clips"), ("num_worker", "mean 'num_workers'")])
def test_unknown_options_are_explained(path, option, message):
    with pytest.raises(SettingError, match=message):
        loader(path, batch_seconds=8, **{option: 2})


def test_without_torch_the_error_names_the_extra():
    code = """
import sys
sys.modules["torch"] = None
try:
    import melmill.torch
except ImportError as error:
    print(error)
"""
    assert "pip install '.[torch]'" in python(code)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pinning_reaches_a_front_ends_tensors(path):
    assert next(iter(loader(path, batch_seconds=8, pin_memory=True)))["hifigan"]["input_features"].is_pinned()
