"""Join each speaker's example clips into one long recording, to try cutting on.

python examples/recordings.py FOLDER [--text]

It writes FOLDER/SPEAKER/reading.flac and, with --text, its untimed text beside it.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile

PAUSE = 2.5  # seconds between sentences
OVERDRIVEN = "john/004"  # so that a report has a fault to find

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("--text", action="store_true", help="also write what each recording says")
arguments = parser.parse_args()

for speaker in sorted((Path(__file__).parent / "speech").glob("*/")):
    clips, sentences = sorted(speaker.glob("*.flac")), []
    for clip in clips:
        samples, rate = soundfile.read(clip)
        gain = 4 if f"{speaker.name}/{clip.stem}" == OVERDRIVEN else 1
        sentences.append(np.pad(np.clip(gain * samples, -1, 1), round(PAUSE / 2 * rate)))
    reading = arguments.folder / speaker.name / "reading.flac"
    reading.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(reading, np.concatenate(sentences), rate)
    if arguments.text:
        said = " ".join(clip.with_suffix(".txt").read_text(encoding="utf-8").strip() for clip in clips)
        reading.with_suffix(".txt").write_text(said + "\n", encoding="utf-8")
