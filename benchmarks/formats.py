"""Real speech in the formats that people have."""

import subprocess

import numpy as np

STEREO = "-ar 44100 -af pan=stereo|c0=c0|c1=0.8*c0,adelay=0|1 -b:a 128k"
FORMATS = {  # a file's ending, and how FFmpeg makes it
    "16 kHz FLAC": ("flac", "-ar 16000 -sample_fmt s16"),
    "22 kHz WAV": ("wav", "-ar 22050"),
    "48 kHz WAV": ("wav", "-ar 48000"),
    "48 kHz MP3": ("mp3", "-ar 48000 -b:a 64k -compression_level 7"),
    "44.1 kHz stereo MP3": ("mp3", f"{STEREO} -compression_level 7"),
    "44.1 kHz stereo AAC": ("m4a", f"{STEREO} -aac_coder fast"),
    "Opus": ("opus", "-c:a libopus -b:a 64k -compression_level 0"),
    "44.1 kHz Vorbis": ("ogg", "-c:a libvorbis -ar 44100"),
}
TITLE = b"copy-00000000"
RATE = 22050  # of the samples that `encode` takes


def encode(samples, format, stem):
    """The path of a new file."""
    ending, options = FORMATS[format]
    path = stem.with_name(f"{stem.name}.{ending}")
    command = f"ffmpeg -y -v error -f f32le -ar {RATE} -i - {options}".split()
    subprocess.run(
        [*command, "-metadata", f"title={TITLE.decode()}", path], input=np.asarray(samples, "<f4").tobytes(), check=True
    )
    return path


def numbered(content, number):
    """A file from `encode` with another title, so that copies differ in their bytes."""
    content = bytearray(content.replace(TITLE, b"copy-%08d" % number))
    if content.startswith(b"OggS"):  # the title is on the second page, which has a checksum
        start = content.index(b"OggS", 4)
        content[start + 22 : start + 26], checksum = bytes(4), 0
        for byte in content[start : content.index(b"OggS", start + 4)]:
            checksum ^= byte << 24
            for _ in range(8):
                checksum = checksum << 1 ^ (checksum >> 31) * 0x104C11DB7
        content[start + 22 : start + 26] = checksum.to_bytes(4, "little")
    return content
