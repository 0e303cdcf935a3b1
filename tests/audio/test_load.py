import csv
import io
import os
import pickle
import socket
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from support import EXAMPLES, noise, python, tone, write_audio

import melmill
from melmill.audio.decode import Decoder
from melmill.errors import ClipError, MelmillError, SettingError

CLIP = EXAMPLES / "speech/cori/001.flac"


def test_real_formats_have_their_true_length_and_start(data):
    rows = list(csv.DictReader((data / "formats/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) > 20
    for row in rows:
        path = data / "formats" / row["file"]
        samples, rate = melmill.load(path, channel=0 if "antiphase" in path.name else None)
        lengths = {int(row["decoded_frames"])}
        if row["codec"] == "aac":  # the newest FFmpeg cuts the encoder's padding off where the container says
            lengths.add(round(float(row["header_seconds"]) * rate))
        assert len(samples) in lengths and rate == int(row["sample_rate"]), path.name
        with Decoder(path.read_bytes()) as decoder:
            assert decoder.channels == int(row["channels"])
            assert decoder.start == (0.5 if "starts_late" in path.name else 0), path.name
        if row["source"] and "no_xing" not in path.name:  # that one keeps its encoder's delay
            source, source_rate = soundfile.read(data / row["source"], dtype="float32")
            source = soxr.resample(source, source_rate, rate)
            assert scipy.signal.correlate(samples, source).argmax() == len(source) - 1, path.name


def test_real_channels_are_mixed(data):
    source = soundfile.read(data / "ljspeech/wavs/LJ001-0013.wav", dtype="float32")[0]
    np.testing.assert_allclose(melmill.load(data / "formats/extensible_5.1_centre_only.wav")[0], source, atol=1e-7)
    with pytest.raises(ClipError, match=r"stereo_antiphase\.flac.*`channel`"):
        melmill.load(data / "formats/stereo_antiphase.flac")


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW", "VORBIS"]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_samples_equal_libsndfiles(write, subtype, channels):
    for length in (1501, 5000, 30000):
        content = write(
            noise(length * channels).reshape(-1, channels), "OGG" if subtype == "VORBIS" else "WAV", subtype
        )
        expected = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0]
        samples, rate = melmill.load(content)
        assert (samples.dtype, rate) == (np.float32, 22050)
        assert samples.flags.writeable
        np.testing.assert_allclose(samples, expected.mean(axis=1), rtol=0, atol=1e-7 if channels > 1 else 0)


@pytest.mark.parametrize("codec", ["flac", "pcm_s16le", "pcm_f32le"])
def test_eight_channels_keep_their_order(encode, codec):
    samples = np.round(noise(8 * 3000).reshape(8, -1) * 2**15) / 2**15
    content = encode(samples, "matroska", codec)
    np.testing.assert_array_equal(melmill.load(content, channel=1)[0], samples[1])
    np.testing.assert_allclose(melmill.load(content)[0], samples.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp4", "aac")])
def test_every_kind_of_source_gives_the_same(tmp_path, encode, speech, container, codec):
    content = encode(speech, container, codec)
    path = tmp_path / "concat:not|really.raw"
    path.write_bytes(content)
    later = io.BytesIO(b"before" + content)
    later.seek(6)
    os.mkfifo(fifo := tmp_path / "fifo")
    threading.Thread(target=fifo.write_bytes, args=[content], daemon=True).start()
    expected = melmill.load(content)[0]
    with path.open("rb") as file:
        for source in (fifo, path, str(path), bytearray(content), memoryview(content), later, file):
            np.testing.assert_array_equal(melmill.load(source)[0], expected)
        assert not file.closed


def test_resampling_is_soxrs():
    source, rate = soundfile.read(CLIP, dtype="float32")
    samples, new_rate = melmill.load(CLIP, sample_rate=16e3)
    assert repr(new_rate) == "16000"
    np.testing.assert_allclose(samples, soxr.resample(source, rate, 16000), rtol=0, atol=1e-6)
    np.testing.assert_array_equal(melmill.load(CLIP, 16000, resampler="soxr")[0], soxr.resample(source, rate, 16000))


@pytest.mark.parametrize(("gain", "cancels"), [(-1, True), (-0.8, True), (-0.3, False), (0, False), (1, False)])
def test_channels_that_cancel(write, speech, gain, cancels):
    content = write(np.stack([speech, gain * speech], axis=1), subtype="FLOAT")
    np.testing.assert_array_equal(melmill.load(content, channel=0)[0], speech)
    if cancels:
        with pytest.raises(ClipError, match=r"channels cancel.*channel=0.*--channel 0"):
            melmill.load(content)
    else:
        np.testing.assert_allclose(melmill.load(content)[0], speech * (1 + gain) / 2, atol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("channels", [1, 2])
def test_samples_must_be_finite(write, value, channels):
    samples = np.zeros((5000, channels))
    samples[4999, -1] = value
    with pytest.raises(ClipError, match="not finite"):
        melmill.load(write(samples, subtype="DOUBLE"), 16000)


def test_errors_name_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read .*absent\.wav") as caught:
        melmill.load(tmp_path / "absent.wav")
    assert isinstance(caught.value, MelmillError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(MelmillError, match="directory"):
        melmill.load(tmp_path)
    with pytest.raises(ClipError, match=r"no such channel: .*001\.flac"):
        melmill.load(CLIP, channel=1)


@pytest.mark.parametrize(
    "settings",
    [{"sample_rate": rate} for rate in (0, 16, -16000, 16000.5, 10**9, "16000", np.nan)]
    + [{"channel": -1}, {"channel": "left"}, {"track": -1}, {"mix": "mean"}, {"resampler": "sox"}],
)
def test_wrong_arguments(settings):
    with pytest.raises(SettingError):
        melmill.load(CLIP, **settings)


def test_wrong_kinds_of_source():
    for source in (tone(100), None, io.StringIO("text")):
        with pytest.raises(SettingError, match="path, bytes or a file"):
            melmill.load(source)


def test_nothing_but_the_file_is_opened(tmp_path, monkeypatch, encode, speech):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.ts").write_bytes(encode(speech, "mpegts", "aac"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/real.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "a.m3u8": playlist.format("real.ts"),
            "b.m3u8": playlist.format(url),
            "c.wav": "ffconcat version 1.0\nfile real.ts\n",
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(ClipError, match="not audio"):
                melmill.load(name)
        for name in (url, "file:real.ts", "concat:real.ts|real.ts"):
            with pytest.raises(FileNotFoundError):
                melmill.load(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("container", "codec", "rate", "priming"),
    [
        ("matroska", "flac", 22050, 0),
        ("matroska", "libopus", 48000, 0),
        ("mov", "pcm_s16le", 22050, 0),
        ("mp4", "aac", 48000, 1024),
        ("mpegts", "mp2", 48000, 481),
    ],
)
@pytest.mark.parametrize("late", [0, 0.5])
def test_start_is_when_the_first_sample_plays(encode, speech, container, codec, rate, priming, late):
    content = encode(speech, container, codec, rate, picture=True, late=late)
    delay = scipy.signal.correlate(melmill.load(content)[0], speech).argmax() - len(speech) + 1
    assert delay in (0, priming)
    with Decoder(content) as decoder:
        assert decoder.start == pytest.approx(max(0, late - delay / rate), abs=0.0011)  # Matroska counts in ms


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff"])
def test_long_files_come_in_bounded_blocks(tmp_path, suffix):
    ramp = (np.arange(2**23 + 5) % 30011).astype(np.int16)
    path, done = write_audio(tmp_path / f"long.{suffix}", ramp, 48000), 0
    tracemalloc.start()
    with Decoder(path) as decoder:
        for block in decoder.blocks():
            assert np.array_equal(block[:, 0] * 2**15, ramp[done : done + len(block)])
            done += len(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done == len(ramp)
    assert peak < 20 * 2**20  # the whole is 32 MiB


def test_no_descriptor_is_left_open(tmp_path):
    (tmp_path / "bad").write_bytes(CLIP.read_bytes()[:50])
    before = len(os.listdir("/dev/fd"))
    melmill.load(CLIP)
    with pytest.raises(ClipError) as kept:
        melmill.load(tmp_path / "bad")
    assert len(os.listdir("/dev/fd")) <= before, kept


def test_loading_imports_only_what_it_needs(tmp_path):
    code = "import sys, melmill; melmill.load(sys.argv[1], 24000); print({'av', 'numba', 'torch'} & set(sys.modules))"
    assert python(code, write_audio(tmp_path / "a.wav", noise(999))) == "set()\n"


def test_a_tag_that_is_not_utf8_does_no_harm(speech):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 22050, 1, "PCM_16", format="AIFF") as out:
        out.title = "cafe au lait"
        out.write(speech)
    np.testing.assert_array_equal(melmill.load(file.getvalue().replace(b"cafe au", b"caf\xe9 au"))[0], speech)
