"""A recording is kept, and flagged, despite a partial last frame, stray bytes or a change of rate or channels."""

import numpy as np
import pytest
import soxr
from decoding import cause, decoded, find, packet_starts

import melmill

BARE = [("mp3", "mp3", {"write_xing": "0", "id3v2_version": "0"}), ("mp2", "mp2", {}), ("adts", "aac", {})]
BARE += [("ac3", "ac3", {}), ("eac3", "eac3", {})]
LIVE = [
    *BARE,
    ("ogg", "libopus", {"page_duration": "100000"}),
    ("ogg", "flac", {"page_duration": "100000"}),
    ("webm", "libopus", {"piped": True}),
    ("mp4", "aac", {"picture": True, "movflags": "frag_keyframe+empty_moov", "frag_duration": "200000"}),
    ("flv", "aac", {"piped": True}),
    ("mpegts", "aac", {}),
    ("wav", "pcm_s16le", {"piped": True}),
]


@pytest.mark.parametrize(("container", "codec", "options"), LIVE)
def test_a_recording_that_states_no_length_keeps_its_whole_frames(encode, speech, container, codec, options):
    content = encode(speech, container, codec, 48000, **options)
    whole, decoder = decoded(content)
    assert not decoder.repairs
    for share in (0.33, 0.52, 0.77, 0.93):
        samples, decoder = decoded(content[: int(len(content) * share) | 1])
        assert len(decoder.repairs) == 1 and "middle of a frame" in decoder.repairs[0]
        assert len(samples) > (share - 0.17) * len(whole)
        np.testing.assert_array_equal(samples[:-1200], whole[: len(samples) - 1200])


def test_an_mp3_file_that_states_its_length_may_not_lack_a_byte(encode, speech):
    assert cause(encode(speech, "mp3", "mp3")[:-1]) == "cut off"


@pytest.mark.parametrize(("container", "codec", "options"), [*BARE, ("mp3", "mp3", {})])
@pytest.mark.parametrize("stray", [b"\xaa" * 26, b"\xff", bytes(300), np.random.default_rng(0).bytes(3001)], ids=len)
def test_stray_bytes_between_frames_cost_no_sample(encode, speech, container, codec, options, stray):
    content = encode(speech, container, codec, 44100, **options)
    at = packet_starts(content)[20]
    samples, decoder = decoded(content[:at] + stray + content[at:])
    np.testing.assert_array_equal(samples, decoded(content)[0])
    assert decoder.repairs == [f"{len(stray):,} stray bytes at byte {at:,} were passed over"]


@pytest.mark.parametrize(("container", "codec", "options"), [*BARE, ("mpegts", "aac", {})])
def test_a_radio_stations_titles_among_the_frames(encode, speech, container, codec, options):
    content = encode(speech, container, codec, 44100, **options)
    samples, decoder = decoded(b"\2StreamTitle='The mill';\0\0\0\0\0\0\0\0\0".join([content[:6000], content[6000:]]))
    assert decoder.repairs and len(samples) > 0.9 * len(speech)
    assert find(speech[60000:80000], samples[:, 0])[1] > 12


def test_a_download_whose_end_is_still_zeros(encode, speech):
    for options, outcome in ({}, "cut off"), ({"write_xing": "0"}, None):
        content = encode(speech, "mp3", "mp3", **options)
        assert cause(content := content[:-10000] + bytes(10000)) == outcome
    assert "stray bytes" in decoded(content)[1].repairs[0]


def test_stray_bytes_between_ogg_pages_but_not_a_missing_page(encode, speech):
    content = encode(speech, "ogg", "libopus", 48000, page_duration="100000")
    pages = [b"OggS" + page for page in content.split(b"OggS")[1:]]
    samples, decoder = decoded(b"".join([*pages[:5], b"stray", *pages[5:]]))
    np.testing.assert_array_equal(samples, decoded(content)[0])
    assert decoder.repairs[0].startswith("5 stray bytes")
    assert cause(b"".join(pages[:5] + pages[6:])) == "damaged"
    assert cause(b"".join(pages[:2] + pages[6:])) is None  # a broadcast, joined late


@pytest.mark.parametrize(("container", "codec", "options"), BARE)
def test_captures_that_start_and_break_off_in_mid_frame(encode, speech, container, codec, options):
    content = encode(speech, container, codec, 44100, **options)
    samples, decoder = decoded(content[1001:-101] + content[:-101])
    first, second = np.array_split(samples[:, 0], [len(speech) - 8000])
    assert min(find(speech[20000:60000], first)[1], find(speech[:60000], second)[1]) > 12
    assert [repair.split(" ", 1)[1][:23] for repair in decoder.repairs] == [
        "stray bytes in 2 places",
        "ends in the middle of a",
    ]


@pytest.mark.parametrize(("container", "codec", "options"), [*BARE[:3], ("mpegts", "aac", {}), ("ogg", "libopus", {})])
@pytest.mark.parametrize(
    "forms", [((1, 16000), (1, 48000)), ((2, 48000), (1, 24000)), ((1, 24000), (2, 24000))], ids=str
)
def test_a_change_of_rate_or_channels(encode, clips, container, codec, options, forms):
    parts = [
        encode([soxr.resample(clip, 22050, rate)] * channels, container, codec, rate, **options)
        for clip, (channels, rate) in zip(clips, forms, strict=False)
    ]
    samples, rate = melmill.load(b"".join(parts), 22050)
    (start, quality), (later, later_quality) = (find(clip, samples) for clip in clips[:2])
    assert min(quality, later_quality) > 8
    assert later - start == pytest.approx(len(clips[0]), abs=0.15 * rate)  # each part has its codec's padding
    _, decoder = decoded(b"".join(parts))
    if container == "ogg":  # Opus is always decoded at 48 kHz
        assert bool(decoder.repairs) == (forms[0][0] != forms[1][0])
        return
    assert "which became" in decoder.repairs[0]
    assert (decoder.channels, decoder.rate) == (forms[0] if container == "mpegts" else tuple(map(max, *forms)))
    if container != "mpegts":
        lengths = [len(melmill.load(part, 22050)[0]) for part in parts]
        assert len(samples) == pytest.approx(sum(lengths), abs=2)


@pytest.mark.parametrize("order", [1, -1])
def test_a_broadcast_that_turns_to_surround_keeps_its_level(encode, voices, order):
    stereo, surround = [voices[:, 0]] * 2, voices[:, :6].T * np.float32([[0], [0], [1], [0], [0], [0]])
    parts = [encode(part, "ac3", "ac3", 48000) for part in (stereo, surround)[::order]]
    samples, _ = melmill.load(b"".join(parts))
    assert min(find(melmill.load(part)[0][500:11000], samples)[1] for part in parts) > 30
