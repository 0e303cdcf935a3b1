"""Which front end made this array? The presets are tried first, then the settings are searched."""

from pathlib import Path

from msgspec.structs import replace

from melmill.audio import RESAMPLERS
from melmill.features.frontend.presets import PRESETS
from melmill.identify.comparison import Comparison, compare
from melmill.identify.descent import variants
from melmill.identify.evidence import Recording, View, read_recordings, read_views
from melmill.identify.naming import plainest
from melmill.identify.searching import search
from melmill.identify.verdict import UNRELATED, Verdict, candidate, notes_on

_RESAMPLED = 3  # presets that are tried with each resampler


def identify(mel: Path, audio: Path) -> Verdict:
    """Find the front end that made the array in the .npy file `mel` from the whole of the file `audio`."""
    shape, views = read_views(mel)
    recordings = read_recordings(audio)
    ranked = _rank_presets(views, recordings)
    presets = [candidate(name, {}, result) for name, result in ranked]
    name, closest = ranked[0] if ranked else ("", None)
    if closest and closest.matches:
        if closest.frames == closest.view.frames + 1:
            shorter = compare(replace(closest.definition, drop_last=True), closest.view, closest.recording)
            if shorter.rank[:2] < closest.rank[:2]:
                return Verdict(shape, presets, candidate(name, {"drop_last": True}, shorter), notes_on(shorter))
        return Verdict(shape, presets, presets[0], notes_on(closest))
    for near, result in ranked[:_RESAMPLED]:
        if (tried := _resampled(result)).matches:
            return Verdict(shape, presets, candidate(near, {}, tried), notes_on(tried))
    results = []
    for result in search(views, recordings):
        results.append(result)
        if result.matches:
            break
    if not results:
        return Verdict(shape, presets, None, [UNRELATED])
    best = min(results, key=lambda result: result.rank)
    if closest and not best.matches and closest.mean <= 1.01 * best.mean:
        return Verdict(shape, presets, presets[0], notes_on(closest))
    name, settings, best = plainest(best)
    if (tried := _resampled(best)) is not best:
        name, settings, best = plainest(tried)
    return Verdict(shape, presets, candidate(name, settings, best), notes_on(best))


def _resampled(result: Comparison) -> Comparison:
    """A miss with another resampler, if that makes it a match. Its rounding alone can show in quiet bands."""
    others = variants(result.definition, ({"resampler": name} for name in RESAMPLERS if not result.matches))
    return next((tried for d in others if (tried := compare(d, result.view, result.recording)).matches), result)


def _rank_presets(views: list[View], recordings: list[Recording]) -> list[tuple[str, Comparison]]:
    ranked = []
    for name, (_, d) in PRESETS.items():
        results = [compare(d, view, recording) for view in views if view.width == d.width for recording in recordings]
        if results := [result for result in results if result.frames]:
            ranked.append((name, min(results, key=lambda result: result.rank)))
    # Presets that differ only in rounding are as good as each other, so the order of the list decides.
    return sorted(ranked, key=lambda pair: (*pair[1].rank[:2], float(f"{pair[1].mean:.2g}")))
