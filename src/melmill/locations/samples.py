"""WebDataset's samples, renamed so that each is a recording and the files of its name.

A sample is the members whose names agree up to the first dot: `a.mic.flac` and `a.json`.
"""

import re
from collections import defaultdict
from contextlib import suppress
from urllib.parse import unquote

import msgspec

from melmill.locations.arrays import RATE_NAMES
from melmill.locations.contents import Contents
from melmill.locations.names import is_audio

_SAMPLE = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_COMPANIONS = ("json", "txt", "cls")
_OTHER_NAMES = {  # for a companion
    **dict.fromkeys(("text", "transcript", "text.txt", "transcript.txt", "transcription.txt", "sentence.txt"), "txt"),
    **dict.fromkeys(("meta.json", "metadata.json"), "json"),
    "label.cls": "cls",
}
_ARRAYS = ("audio.npy", "wav.npy", "waveform.npy", "npy")
_UNUSABLE = re.compile(r"(?:\A|/)(?:[./]|\Z)|\0")  # as an id


def name_samples(contents: Contents) -> None:
    members, samples = contents.members, defaultdict(list)
    if not any(name.count(".") > 1 or name.endswith((".npy", ".text", ".transcript")) for name in members):
        return
    for found in filter(None, map(_SAMPLE.fullmatch, members)):
        samples[found[1]].append(found[2])

    def rename(old: str, *new: str) -> None:
        if not any(name in members for name in new):
            contents.unlisted[old] = member = members.pop(old)
            members.update(dict.fromkeys(new, member))

    for key, fields in samples.items():
        audio = [field for field in fields if is_audio("." + field)]
        tags = [field.rpartition(".")[0] for field in audio]
        for field in fields if audio else ():
            if field in _OTHER_NAMES and field.partition(".")[0] not in tags:
                rename(f"{key}.{field}", f"{key}.{_OTHER_NAMES[field]}")
        companions = [field for field in _COMPANIONS if f"{key}.{field}" in members]
        if not audio and "json" in fields:
            array = next((field for field in _ARRAYS if field in fields), None)
            if array and (notes := members[f"{key}.json"]).text >= 0 and (rate := _rate(contents.text(notes), array)):
                members[f"{key}.{array}"].rate = rate
                id = key if _UNUSABLE.search(unquote(key)) else unquote(key)  # as melmill's export wrote it
                rename(f"{key}.{array}", f"{id}.wav")
                for field in companions:
                    rename(f"{key}.{field}", f"{id}.{field}")
        # Unless those are takes with transcripts of their own, or the companions are plainly one recording's.
        elif companions and all(tags) and not any(f"{tag}.{field}" in fields for tag in tags for field in _COMPANIONS):
            if len(audio) == 1:
                rename(f"{key}.{audio[0]}", f"{key}.{audio[0].rpartition('.')[2]}")
            for field in companions if len(audio) > 1 else ():
                rename(f"{key}.{field}", *(f"{key}.{tag}.{field}" for tag in tags))


def _rate(notes: bytes, field: str) -> int:
    """A bare `.npy` may be features, whose notes would give their audio's rate too, so it must say `audio_`."""
    names = ("audio_sample_rate", "audio_sampling_rate") if field == "npy" else RATE_NAMES
    with suppress(ValueError, RecursionError):
        said = msgspec.json.decode(notes, type=dict)
        return next((said[name] for name in names if type(said.get(name)) is int and 0 < said[name] < 2**31), 0)
    return 0
