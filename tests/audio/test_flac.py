"""Our FLAC decoder against the samples that were encoded, and against libFLAC."""

import io

import av
import numpy as np
import pytest
import soundfile
from decoding import cause, decoded
from support import python

from melmill.audio import flac
from melmill.audio.decode import Decoder
from melmill.errors import ClipError


def decode(content):
    with Decoder(content) as decoder:
        assert isinstance(decoder._reader, flac.FlacReader)
        return np.concatenate(list(decoder.blocks()))


@pytest.fixture(scope="module")
def signal(speech):
    """Eight channels that between them call for every kind of subframe. The first two are alike."""
    rng, x = np.random.default_rng(0), speech[:30_011].astype(np.float64)
    spikes = np.where(rng.random(len(x)) < 0.002, 0.99, 0)
    quiet = rng.standard_normal((2, len(x))) * 1e-4
    channels = [x + quiet[0], 0.9 * x + quiet[1], rng.uniform(-1, 0.99, len(x)), x * 0 + 0.25, spikes, -x]
    return np.stack([*channels, np.round(x * 64) / 64, np.sign(x) * 0.999], 1)


def by_ffmpeg(whole, bits, **options):
    file, layout = io.BytesIO(), {1: "mono", 2: "stereo", 8: "7.1"}[whole.shape[1]]
    kind, stored = ("s16", whole.astype(np.int16)) if bits == 16 else ("s32", (whole << 32 - bits).astype(np.int32))
    options |= {"bits_per_raw_sample": bits, "strict": "experimental"}
    with av.open(file, "w", format="flac") as out:
        stream = out.add_stream("flac", 22050, {k: str(v) for k, v in options.items()}, layout=layout, format=kind)
        frame = av.AudioFrame.from_ndarray(stored.reshape(1, -1), kind, layout)
        frame.sample_rate = 22050
        out.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


OPTIONS = [{"compression_level": level} for level in (0, 2, 5, 8, 12)]
OPTIONS += [{"ch_mode": mode} for mode in ("indep", "left_side", "right_side", "mid_side")]
OPTIONS += [{"frame_size": size} for size in (16, 192, 255, 576, 1000, 32768, 65535)]
OPTIONS += [{"lpc_type": "fixed", "min_prediction_order": n, "max_prediction_order": n} for n in range(5)]
OPTIONS += [{"lpc_type": "levinson", "min_prediction_order": n, "max_prediction_order": n} for n in (1, 8, 9, 13, 32)]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("bits", [16, 24, 32])
def test_what_ffmpeg_writes(signal, bits, options):
    for channels in (1, 2, 8):
        whole = np.round(signal[:, :channels] * 2.0 ** (bits - 1)).astype(np.int64)
        expected = (whole / 2.0 ** (bits - 1)).astype(np.float32)
        np.testing.assert_array_equal(decode(by_ffmpeg(whole, bits, **options)), expected)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize(("rate", "level"), [(8000, 0.0), (11025, 0.5), (17000, 0.6), (88210, 1.0)])
def test_what_libflac_writes(signal, write, subtype, rate, level):
    for channels in (1, 2, 5, 8):
        content = write(signal[:, :channels], "FLAC", subtype, rate, compression_level=level)
        expected = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0]
        np.testing.assert_array_equal(decode(content), expected)


def test_escaped_partitions_and_varying_blocks():
    """No common encoder writes these, so the file is laid out by hand, and FFmpeg confirms it."""

    def bits(*fields):
        text = "".join(f"{value % 2**width:0{width}b}" for value, width in fields if width)
        return int(text + "0" * (-len(text) % 8), 2).to_bytes(-(-len(text) // 8))

    def with_crc(content, width, polynomial):
        crc = 0
        for byte in content:
            crc ^= byte << width - 8
            for _ in range(8):
                crc = (crc << 1 ^ (crc >> width - 1) * polynomial) % 2**width
        return content + crc.to_bytes(width // 8)

    def frame(first, samples, width):
        head = with_crc(bits((0xFFF9, 16), (6, 4), (0, 4), (0, 4), (0, 4), (first, 8), (len(samples) - 1, 8)), 8, 7)
        return with_crc(
            head + bits((8 << 1, 8), (0, 6), (15, 4), (width, 5), *((x, width) for x in samples)), 16, 0x8005
        )

    parts = [(list(range(-10, 10)), 5), ([0] * 17, 0), ([2047, -2048] * 9, 12)]
    info = bits((16, 16), (20, 16), (0, 48), (8000, 20), (0, 3), (11, 5), (55, 36), (0, 128))
    content = b"fLaC\x80\0\0\x22" + info + b"".join(frame(n, *part) for n, part in zip((0, 20, 37), parts, strict=True))
    expected = [sample / 2048 for samples, _ in parts for sample in samples]
    with av.open(io.BytesIO(content)) as file:
        assert (np.hstack([f.to_ndarray()[0] for f in file.decode(audio=0)]) / 2**15).tolist() == expected
    assert decode(content)[:, 0].tolist() == expected


def test_frames_that_straddle_windows(signal, write, monkeypatch):
    content = write(np.tile(signal[:, :2], (5, 1)), "FLAC")
    monkeypatch.setattr(flac, "_WINDOW", 20_001)
    np.testing.assert_array_equal(decode(content), soundfile.read(io.BytesIO(content), dtype="float32")[0])


def parts(content):
    """The header, then each frame."""
    with av.open(io.BytesIO(content)) as file:
        frames = [bytes(packet) for packet in file.demux() if packet.size]
    return [content[: -sum(map(len, frames))], *frames]


@pytest.mark.parametrize("piped", [False, True])
def test_each_fault_is_named(encode, speech, piped):
    head, *frames = parts(content := encode(speech, "flac", "flac", piped=piped))
    other = parts(encode(speech, "flac", "flac", 16000))[1:]
    faults = {
        "disagree on the rate": [head[:19], bytes([head[19] ^ 1]), head[20:], *frames],
        "missing or out of order at 0.4": [head, *frames[:4], frames[5], frames[4], *frames[6:]],
        "missing or out of order at 0.2": [head, *frames[:2], *frames[3:]],
        "missing or out of order at 0.1": [head, frames[0], *frames],
        "no FLAC frame begins.* 0.3": [head, *frames[:3], bytes(sum(map(len, frames[3:])))],
        "no FLAC frame begins.* 0.1": [head, frames[0], b"stray", *frames[1:]],
        "0.10 s fails its checksum": [head, frames[0], frames[1][:-1], bytes([frames[1][-1] ^ 1]), *frames[2:]],
        "format changes.* 0.5": [head, *frames[:5], *other],
        "cut off": [content[:-1]],
    }
    for message, pieces in faults.items():
        with pytest.raises(ClipError, match=message):
            decoded(b"".join(pieces))


def test_a_piece_with_the_whole_files_header_is_not_blamed_on_a_download(write, speech):
    head, *frames = parts(write(speech, "FLAC"))
    for kept, remedy in (frames[:3], "download it again"), (frames[3:], "encode it again"), (frames[2:4], "encode it"):
        with pytest.raises(ClipError, match=f"cut off.*{remedy}"):
            decoded(b"".join([head, *kept]))


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_the_md5_finds_a_frame_from_another_file(write, voices, subtype):
    ours, theirs = (parts(write(voices[:, n : n + 2], "FLAC", subtype, compression_level=0)) for n in (0, 2))
    with pytest.raises(ClipError, match="MD5"):
        decoded(b"".join([*ours[:2], theirs[2], *ours[3:]]))


def test_the_md5_is_checked_at_any_size_if_no_length_is_stated(write, speech):
    head, *frames = parts(write(speech, "FLAC"))
    head = head[:22] + bytes(4) + head[26:]
    assert [cause(b"".join([head, *kept])) for kept in (frames, frames[:-1], frames[1:])] == [
        None,
        "damaged",
        "damaged",
    ]


def test_a_length_taken_from_a_streamed_wav_header(program, write, speech):
    wav = write(speech)
    content = program("flac -sc -", wav[:40] + (0x7FFFF000).to_bytes(4, "little") + wav[44:])
    np.testing.assert_array_equal(decode(content)[:, 0], speech)


def test_a_tag_may_look_like_frames_but_not_hold_one(write, speech):
    _, *frames = parts(content := write(speech[:20000], "FLAC"))
    tag = b"APETAGEX" + b"".join(frame[:40] + np.random.default_rng(0).bytes(9999) for frame in frames)
    assert [cause(content + tail) for tail in (tag, tag + frames[0], frames[0])] == [None, "damaged", "damaged"]


def mutations(content, count):
    """Flipped bits, in the header most of all; bytes zeroed, dropped and added; frames dropped, doubled and swapped."""
    random, (head, *frames) = np.random.default_rng(0), parts(content)
    for _ in range(count):
        at, size = random.integers(random.choice([42, len(content)])), random.choice([1, 7, 900])
        flipped, order = bytes([content[at] ^ 1 << random.integers(8)]), list(range(len(frames)))
        one, other = random.integers(1, len(frames) - 1, 2)  # nothing tells that a pipe's first or last is missing
        order[one : one + 1] = [[], [one, one], [other]][random.integers(3)]
        yield content[:at] + flipped + content[at + 1 :]
        yield content[:at] + bytes(size) + content[at + size :]
        yield content[:at] + random.bytes(random.choice([0, size])) + content[at + random.choice([0, size]) :]
        yield b"".join([head, *(frames[number] for number in order)])


@pytest.mark.parametrize("piped", [False, True])
def test_no_mutation_changes_the_samples_in_silence(encode, speech, piped):
    signal = np.stack([speech[:40000], speech[40000:80000]])  # too long for its MD5 to be checked
    for content in mutations(encode(signal, "flac", "flac", piped=piped), 60):
        try:
            samples, decoder = decoded(content)
        except ClipError:
            continue
        assert decoder.rate == 22050
        np.testing.assert_array_equal(samples, signal.T)


def test_what_flac_refuses_is_refused(program, write, voices):
    """Short of faults in the tags, which do not bear on the sound."""
    original = write(voices[:, 0], "FLAC", compression_level=0)
    tags, refused = slice(42, len(parts(original)[0])), 0
    for content in mutations(original, 25):
        if content[tags] == original[tags] and program("flac -st -", content, check=False) is None:
            refused += 1
            assert cause(content)
    assert refused > 50


GUARDED = """
import ctypes, mmap, sys
import numpy as np
from melmill.dsp import flac

def before_a_wall(size, dtype):
    size *= np.dtype(dtype).itemsize
    room = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + room), mmap.PAGESIZE, 0) == 0
    return memory[room - size : room].view(dtype)

content = open(sys.argv[1], "rb").read()
frames, rng = np.frombuffer(content[content.index(b"\\xff\\xf8", 42) :], np.uint8), np.random.default_rng(0)
work, out = before_a_wall(len(flac.workspace()), np.float64), before_a_wall(2 * 70_000, np.float32).reshape(2, -1)
room, stops = before_a_wall(4000 + flac.PADDING, np.uint8), set()
for _ in range(20_000):
    size = rng.integers(4000 if rng.random() < 0.5 else 60)
    data = room[4000 - size :]
    data[:size], data[size:] = frames[:size], 0
    data[rng.integers(2, 60 if rng.random() < 0.7 else size + 3, 3)] = rng.choice([0, 255, rng.integers(256)], 3)
    data.flags.writeable = False
    stops.add(flac.decode_frames(data, flac.stream_state(int(rng.choice([16, 16, 1, 32])), 22050), work, out)[2])
print(len(stops))
"""


def test_garbage_never_leads_past_the_data(signal, write, tmp_path):
    (tmp_path / "a.flac").write_bytes(write(signal[5000:, :2], "FLAC", compression_level=1.0))
    assert int(python(GUARDED, tmp_path / "a.flac")) >= 2
