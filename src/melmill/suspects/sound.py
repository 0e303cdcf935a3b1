"""Faults of the signal itself."""

import numpy as np

from melmill.audio.levels import CLIPPED_SHARE
from melmill.store.arrays import is_present
from melmill.suspects.evidence import Evidence, Findings, between

QUIET_DB = -50.0
BELOW_STORE_DB = 20.0
BELOW_SPEAKER_DB = 15.0
FILLED = 0.8  # of the band; ordinary anti-aliasing filters leave more, and 16 kHz audio at 22.05 kHz fills 0.73
SPEECH_RATE = 32000  # a higher rate need not be filled, unless a feature reads it: codecs cut speech off near 16 kHz
RARE = 0.2  # of a store's clips
_COMMON_RATES = np.array([4000, 6000, 8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000])


def silent(evidence: Evidence) -> Findings:
    """Its peak is under about -66 dBFS."""
    peaks = evidence.level("peak")

    def reason(row: int) -> str:
        return f"no sound: the peak is {20 * np.log10(peaks[row]):.0f} dBFS" if peaks[row] else "every sample is zero"

    return Findings(evidence.measured & evidence.level("silent"), np.ones(evidence.count), reason)


def clipped(evidence: Evidence) -> Findings:
    """A thousandth of its samples lie in plateaus at its peak."""
    shares = evidence.level("clipped_share")
    severity = between(np.log(np.maximum(shares, CLIPPED_SHARE)), np.log(CLIPPED_SHARE), np.log(0.3))
    return Findings(
        evidence.measured & evidence.level("clipped"),
        severity,
        lambda row: f"{shares[row]:.1%} of the samples are flattened at the peak",
    )


def repaired(evidence: Evidence) -> Findings:
    """Its recording was kept despite damage."""
    repairs = evidence.column("repairs")
    severity = np.full(evidence.count, 0.2)  # most of such a recording is sound
    return Findings(evidence.measured & is_present(repairs), severity, lambda row: repairs[row].as_py())


def quiet(evidence: Evidence) -> Findings:
    """It is under -50 dBFS, 20 dB below the store's median, or 15 dB below its speaker's."""
    levels = np.where(evidence.audible, evidence.level("rms_db"), np.nan)
    store, speaker = evidence.usual(levels), np.where(evidence.has_speaker, evidence.usual_for_speaker(levels), np.nan)
    limits = np.fmax(np.fmax(QUIET_DB, store - BELOW_STORE_DB), speaker - BELOW_SPEAKER_DB)

    def reason(row: int) -> str:
        level = levels[row]
        if speaker[row] - level > BELOW_SPEAKER_DB:
            return f"{level:.0f} dBFS, {speaker[row] - level:.0f} dB below the speaker's usual level"
        if store - level > BELOW_STORE_DB:
            return f"{level:.0f} dBFS, {store - level:.0f} dB below the store's usual level"
        return f"{level:.0f} dBFS, where speech is usually above -40"

    return Findings(levels < limits, between(levels, limits, limits - 35), reason)


def band_limited(evidence: Evidence) -> Findings:
    """Its spectrum ends well below half its rate, or its rate is well below the features' and most clips'."""
    rates = evidence.numbers("sample_rate")
    inputs = [info.audio.sample_rate or 0 for info in evidence.whole.features.values() if info.audio]
    read_at = max(inputs, default=0)
    # The build itself upsamples a recording below its features' rate. That marks a clip out only if it is rare.
    common = min(read_at, np.quantile(rates[evidence.audible], RARE)) if evidence.audible.any() else 0
    expected = np.maximum(np.minimum(rates, max(SPEECH_RATE, read_at)), max(common, 1)) / 2
    bands = np.where(evidence.level("bandwidth") > 0, evidence.level("bandwidth"), rates / 2)
    limited = evidence.audible & (bands < FILLED * expected)
    # Many such clips are the corpus's nature, as with Opus files of 16 kHz speech. Then only a gap in a feature counts.
    if limited.sum() > max(3, RARE * evidence.audible.sum()) and all(inputs):
        limited &= bands < FILLED * read_at / 2

    def reason(row: int) -> str:
        band, rate = bands[row], rates[row]
        if band >= FILLED * rate / 2:
            return f"recorded at {rate / 1000:g} kHz, and upsampled for features at {read_at / 1000:g} kHz"
        found = f"nothing above {band / 1000:.1f} kHz in {rate / 1000:g} kHz audio"
        origin = _COMMON_RATES[np.abs(_COMMON_RATES - 2 * band).argmin()]
        return f"{found}, as if upsampled from {origin / 1000:g} kHz" if origin < rate else found

    return Findings(limited, between(bands / expected, FILLED, 0.0), reason)
