"""Step 2: join noise and speech into one recording for each record."""

import io
import wave

import numpy as np
from msgspec.structs import asdict, replace

from melmill.dialogue import timeline
from melmill.dialogue.layout import CHUNK_MARKERS
from melmill.dialogue.records import Planned, Spliced, SplicedTurn
from melmill.dialogue.run import Run
from melmill.dialogue.sounds import NoiseLibrary, stored_speech
from melmill.dialogue.stored import Stored
from melmill.dialogue.timeline import FRAME, SAMPLE_RATE
from melmill.errors import ClipError

_WAV = "wavs/{}.wav"


def splice(run: Run, noise: NoiseLibrary) -> int:
    plans = run.read_step("plan", Planned)
    speech = stored_speech(run, (turn.audio_path for plan in plans for turn in plan.turns))
    written = lengthened = 0

    def splice_one(plan: Planned) -> Spliced:
        nonlocal written, lengthened
        record = _fitted(run, plan, speech)
        written += run.folder.write(_WAV.format(plan.idx), _wav(_joined(record, speech, noise)))
        pairs = zip(plan.turns, record.turns, strict=True)
        lengthened += sum(drawn.leading_silence_frames != turn.leading_silence_frames for drawn, turn in pairs)
        return record

    records = list(run.each("splice", plans, splice_one))
    run.write_step("splice", records)
    run.summary.computed["splice"], run.summary.reused["splice"] = written, len(records) - written
    run.count_emotions(turn for record in records for turn in record.turns)
    if lengthened:
        run.summary.warnings.append(
            f"{lengthened:,} of the gaps grew, because two turns would have ended in one chunk;"
            f" with --min-noise {run.settings.chunk_size} or more, none do"
        )
    return len(records)


def _fitted(run: Run, plan: Planned, speech: Stored) -> Spliced:
    chunk_size, max_length = run.settings.chunk_size, run.settings.max_length
    frames = []
    for turn in plan.turns:
        speech.check(turn.audio_path)
        frames.append(timeline.checked_frames(turn.audio_path, speech.seconds[turn.audio_path]))
    drawn = [turn.leading_silence_frames for turn in plan.turns]
    gaps, tail = timeline.fit(drawn, frames, plan.tail_silence_frames, chunk_size)
    turns = [
        SplicedTurn(**asdict(replace(turn, leading_silence_frames=gap)), audio_frames=count)
        for turn, gap, count in zip(plan.turns, gaps, frames, strict=True)
    ]
    path = str(run.folder.root / _WAV.format(plan.idx))
    record = Spliced(**asdict(replace(plan, turns=turns)), tail_silence_frames_actual=tail, concat_wav_path=path)
    # The exact length is known only with the tokenizer, but this much spares encoding what can never be used.
    if (least := record.frames // chunk_size * (chunk_size + CHUNK_MARKERS)) > max_length:
        raise ClipError(
            "too long",
            f"its {timeline.seconds(record.frames):g} s of audio alone take {least:,} tokens, and --max-length is"
            f" {max_length:,}; split the record, or raise that and the trainer's max_seq_length",
        )
    return record


def _joined(record: Spliced, speech: Stored, noise: NoiseLibrary) -> np.ndarray:
    pieces = []
    for turn in record.turns:
        gap = turn.leading_silence_frames * FRAME
        spoken = speech.read(turn.audio_path, 0, turn.audio_frames * FRAME)
        padding = np.zeros(turn.audio_frames * FRAME - len(spoken), np.int16)
        pieces += [noise.read(turn.leading_noise_path, turn.leading_noise_start_s, gap), spoken, padding]
    tail = record.tail_silence_frames_actual * FRAME
    return np.concatenate([*pieces, noise.read(record.tail_noise_path, record.tail_noise_start_s, tail)])


def _wav(samples: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes(samples.data)
    return buffer.getvalue()
