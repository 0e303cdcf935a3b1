"""The order in which settings are searched when no preset matches."""

from collections.abc import Iterator
from typing import Any

from melmill.features.frontend.definition import Definition
from melmill.features.frontend.presets import PRESETS
from melmill.identify.comparison import Comparison, compare
from melmill.identify.descent import Descent, variants
from melmill.identify.evidence import Recording, View
from melmill.identify.fitting import INT16, fit
from melmill.identify.likeness import Excerpt
from melmill.identify.starts import RATES, Loudness, first_guesses

_VIEWS, _STARTS = 2, 5  # the most that a search follows
_UNLIKE = 0.25  # a distance that even a wrong front end beats, given the right audio


def search(views: list[View], recordings: list[Recording]) -> Iterator[Comparison]:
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
