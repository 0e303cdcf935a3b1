"""Frames are decoded and joined many at a time, to the samples that FFmpeg gives one by one."""

import io

import av
import numpy as np
import pytest
from decoding import cause, decoded, packet_starts


def one_by_one(content):
    with av.open(io.BytesIO(content)) as file:
        return np.hstack([frame.to_ndarray() for frame in file.decode(audio=0)]).T


@pytest.mark.parametrize("rate", [8000, 24000, 44100])
@pytest.mark.parametrize("channels", [1, 2])
def test_mp3(encode, write, speech, rate, channels):
    sound = np.stack([speech, speech[::-1]])[:channels, :50001]
    counted = encode(sound, "mp3", "mp3", rate, id3v2_version="0")
    by_lame = write(sound.T, "MP3", rate=rate)
    assert len(decoded(counted)[0]) == len(decoded(by_lame)[0]) == 50001
    unknown = counted.replace(b"Lav", b"Own", 1)  # an encoder whose count of the padding is not believed
    for content in counted, by_lame, unknown, encode(sound, "mp3", "mp3", rate, write_xing="0"):
        np.testing.assert_array_equal(decoded(content)[0], one_by_one(content))
    np.testing.assert_array_equal(decoded(counted + b"TAG".ljust(128))[0], one_by_one(counted))


def test_an_mp3_of_several_blocks(encode, speech):
    content = encode([speech, speech[::-1]], "mp3", "mp3", 8000, write_xing="0", id3v2_version="0") * 7
    assert len(content) > 2**18
    np.testing.assert_array_equal(decoded(content)[0], one_by_one(content))


def test_an_mp3_frame_that_cannot_be_decoded_among_whole_ones(encode, speech):
    content = encode(speech, "mp3", "mp3", 44100, write_xing="0")
    starts, whole = packet_starts(content), one_by_one(content)

    def spoilt(frame):
        """Its side information then claims more values than a frame has."""
        return content[: starts[frame] + 6] + b"\xff" * 15 + content[starts[frame] + 21 :]

    assert cause(spoilt(50)) == "damaged"
    samples, decoder = decoded(spoilt(-1))
    np.testing.assert_array_equal(samples, whole[:-1152])
    assert "middle of a frame" in decoder.repairs[0]


def test_mp3_frames_that_claim_more_bits_than_they_have(encode, speech):
    content = bytearray(encode(speech, "mp3", "mp3", 48000, id3v2_version="0"))
    for start in packet_starts(content):
        content[start + 6] |= 0x1F  # the top of each granule's length
        content[start + 13] |= 0x03
    np.testing.assert_array_equal(decoded(bytes(content))[0], one_by_one(content))


@pytest.mark.parametrize(("container", "codec"), [("mp4", "aac"), ("ogg", "libopus"), ("mp4", "libopus")])
@pytest.mark.parametrize("channels", [1, 2])
def test_other_codecs(encode, speech, container, codec, channels):
    content = encode(np.stack([speech, speech[::-1]])[:channels], container, codec, 48000)
    for fill_gaps in False, True:
        np.testing.assert_array_equal(decoded(content, fill_gaps=fill_gaps)[0], one_by_one(content))
