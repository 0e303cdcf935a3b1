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


def _search(views: list[View], recordings: list[Recording]) -> Iterator[Comparison]:
    """Ever less likely fits."""
    yield from _resized_presets(views, recordings)
    curves = [Loudness(recording) for recording in recordings]
    timed = [(*curve.timings(view), view, curve.recording) for curve in curves for view in views]
    starts = []
    for _, timings, view, recording in sorted(timed, key=lambda entry: -entry[0])[: _VIEWS * len(recordings)]:
        if timings:
            excerpt = Excerpt(view, recording)
            guesses = (first_guesses(excerpt, rate, hop) for rate, hop in timings)
            starts += [Descent(excerpt, group) for group in guesses if group]
    nearest = 1.0
    for _ in range(min(_STARTS, len(starts))):
        descent = min(starts, key=lambda start: start.distance * _oddness(start.best, start.excerpt.recording))
        starts.remove(descent)
        descent.settle(fine=False)
        if min(nearest, descent.distance) > _UNLIKE:
            return
        if descent.distance > 4 * nearest + 1e-3:
            continue
        yield fit(descent.excerpt, rough := descent.best)
        descent.settle(fine=True)
        if descent.best != rough:
            yield fit(descent.excerpt, descent.best)
        nearest = min(nearest, descent.distance)
        for start in starts:  # a near miss at one rate has most of the settings of the right one
            if start.excerpt is descent.excerpt:
                start.learn_from(descent.best)


def _oddness(d: Definition, recording: Recording) -> float:
    """A factor against unusual rates and hops. Several pairs give nearly the same period, and start equally well."""
    rate = 1.0 if d.sample_rate == recording.rate else 1.1 if d.sample_rate in RATES[:3] else 2.0
    return rate * (1.0 if d.hop_length % 20 * (d.hop_length % 32) == 0 else 1.3)


def _resized_presets(views: list[View], recordings: list[Recording]) -> Iterator[Comparison]:
    """Matches among presets with another number of bands, and MFCCs, which the search cannot see through."""
    for view in (view for view in views if view.width <= 256):
        sizes: list[dict[str, Any]]
        for _, d in PRESETS.values():
            if d.n_mfcc:
                sizes = [
                    {
                        "n_mfcc": view.width,
                        "n_mels": bands,
                        "use_energy": energy,
                        "snip_edges": snip,
                        "input_scale": gain,
                    }
                    for bands in {23, 40, view.width}
                    for energy in (True, False)
                    for snip in (True, False)
                    for gain in (INT16, 1.0)
                ]
            else:
                sizes = [{"n_mels": view.width}] if d.n_mels not in (0, view.width) and d.scope == "clip" else []
            results = (compare(other, view, recording) for other in variants(d, sizes) for recording in recordings)
            yield from (result for result in results if result.matches)


def _plainest(result: Comparison) -> tuple[str, dict[str, Any], Comparison]:
    """The plainest way to do as well: a preset, its settings, and how well that is."""

    def needed(name: str) -> dict[str, Any]:
        """One clip's array says nothing about batches."""
        changed = result.definition.changes_from(PRESETS[name].definition)
        return {key: value for key, value in changed.items() if key not in Batching.__struct_fields__}

    def tried(name: str, settings: dict[str, Any]) -> Comparison:
        return compare(replace(PRESETS[name].definition, **settings), result.view, result.recording)

    def pruned(name: str, settings: dict[str, Any], spared: tuple[str, ...] = ()) -> dict[str, Any]:
        limit = (*result.rank[:2], (2 if result.matches else 1.01) * result.mean + 1e-7)
        for key in [key for key in settings if key not in spared]:
            fewer = {other: value for other, value in settings.items() if other != key}
            with suppress(SettingError):
                if (without := tried(name, fewer)).rank <= limit and without.frames == result.frames:
                    settings = fewer
        return settings

    # A model's preset has traits that one clip may not show, so it must save several settings to be chosen over mel.
    names = ["mel", *sorted(PRESETS, key=lambda name: len(needed(name)))[:4]]
    options = {name: pruned(name, needed(name), _LATENT) for name in names}
    name = min(options, key=lambda name: len(options[name]) + 3 * (name != "mel"))
    settings = pruned(name, options[name])
    return name, settings, tried(name, settings)


def _candidate(name: str, settings: dict[str, Any], result: Comparison) -> Candidate:
    if result.definition.resampler != PRESETS[name].definition.resampler:
        settings = settings | {"resampler": result.definition.resampler}
    channel = {} if result.recording.channel is None else {"channel": result.recording.channel}
    feature, view = spell(name, settings | channel), result.view
    return Candidate(feature, result.matches, result.largest, result.mean, result.frames, view.layout, view.frames)


def _notes(result: Comparison) -> list[str]:
    d, view, notes = result.definition, result.view, []
    if not result.matches:
        return [
            "Noise (dither, augmentation), another decoder or resampler, rounding to 16 bits, or a step that melmill"
            " lacks would each explain that."
        ]
    if view.frames > result.frames:
        notes.append(f"The array's last {view.frames - result.frames:,} frames are padding.")
    if view.frames < result.frames:
        notes.append(f"The array is cut off: it has the first {view.frames:,} of {result.frames:,} frames.")
    if d.log and not (d.log_offset or d.normalize or d.n_mfcc) and (view.values == view.values.min()).sum() == 1:
        notes.append("No cell reaches a floor, so this clip cannot confirm it; one that holds digital silence would.")
    if d.offset != round(d.offset, 1) and not any(d.offset == preset.definition.offset for preset in PRESETS.values()):
        notes.append(
            "scale and offset are fitted. If the pipeline takes them from each clip's own values, they hold for this"
            " clip only: try a second one."
        )
    if d.input_scale not in (1, INT16):
        peak = float(abs(result.recording.heard_by(d)).max()) * d.input_scale
        notes.append(
            f"input_scale brings this clip's peak to {peak:.3g}. If the pipeline normalises each clip's level, the"
            " value holds for this clip only: try a second one."
        )
    return notes
