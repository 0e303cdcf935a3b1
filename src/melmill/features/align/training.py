"""Fitting the model to a corpus, by aligning its clips and learning from the result, in turns."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from melmill.errors import ClipError
from melmill.features.align.frames import WIDTH
from melmill.features.align.graph import UnitVariants
from melmill.features.align.mismatch import misfit, speechless
from melmill.features.align.model import DIMENSIONS, GAUSSIANS, SILENCE, STATES, Model
from melmill.features.align.pieces import pieces
from melmill.features.align.sounds import ENGLISH, most_like, unit_of
from melmill.features.pronounce.lookup import Variants

_ROUNDS, _MOST_ROUNDS = 4, 10  # the first is enough for English that is much like the starting model's
_SETTLED = 0.75  # the share of pieces that must fit by then
_VAGUENESS = 0.6  # how far each vowel of another language starts towards the mean of all
# Until its phones are learnt, another language's syllables may fit a pause best, which would then learn them.
_EARLY_ROUNDS, _LOUDEST_EARLY_PAUSE = 6, -16.0
_MOST_UNITS = 200  # rarer ones borrow a model
_PRIOR = 25.0  # frames that each Gaussian of the starting model counts for
_VARIANCE_PRIOR = 50.0  # frames that a variance of 1 counts for

# Where right transcripts end and wrong ones begin. Letters, which may be silent, seem unsaid more often than phones.
_MISFIT_LIMIT, _UNSAID_LIMIT, _FOREIGN_UNSAID_LIMIT = 120.0, 80.0, 125.0
_USUAL_MISFIT = 30.0  # a corpus whose median is higher is allowed more,
_MOST_LENIENCE = 1.5  # though not so much that transcripts which are all wrong set the standard
_DOUBTFUL = 2.5  # times the median misfit, past which a piece is not learnt from
_TRIED, _MANY = 40, 0.25  # clips; and the share of them that fit better jumbled, which is half if all are wrong


class Utterance(NamedTuple):
    frames: np.ndarray
    words: Sequence[Variants]

    def numbered(self, model: Model) -> list[UnitVariants]:
        return list(map(model.numbered, self.words))


class Labelled(NamedTuple):
    frames: np.ndarray
    states: np.ndarray
    misfit: float = 0.0  # infinite where there is no speech


def units_in(utterances: Sequence[Utterance]) -> list[str]:
    """The commonest first."""
    phones = Counter(phone for one in utterances for word in one.words for way in word for phone in way)
    units: Counter[str] = Counter()
    for phone, count in phones.items():
        units[unit_of(phone)] += count
    return sorted(units, key=lambda unit: (-units[unit], unit))[:_MOST_UNITS]


def has_english_phones(utterances: Sequence[Utterance]) -> bool:
    """Those are the starting model's own."""
    return set(units_in(utterances)).issubset(ENGLISH)


def train(utterances: Sequence[Utterance], start: Model) -> Model:
    """A model that stays close to `start` in whatever the utterances say little about."""
    usual, english = 0.0, has_english_phones(utterances)
    prior = start.with_units(units_in(utterances))
    model = prior = prior if english else _with_vague_vowels(prior)
    texts = [one.numbered(model) for one in utterances]
    if _jumbled_share(prior, utterances[:_TRIED]) > _MANY:
        logging.getLogger("melmill").warning(
            "The transcripts as a whole fit the audio badly, so neither the alignments nor their scores can be "
            "trusted. Check that each text is its own clip's, and align's language=; then give align retrain=true"
        )
    # The starting model knows English well enough to tell even a corpus that is mostly wrong. Others it cannot judge.
    worst = _MOST_LENIENCE * _MISFIT_LIMIT if english else np.inf
    for turn in range(_MOST_ROUNDS):
        if not english and turn < _EARLY_ROUNDS:
            model = replace(model, loudest_pause=_LOUDEST_EARLY_PAUSE)
        found = [part for one, words in zip(utterances, texts, strict=True) for part in label(model, one.frames, words)]
        if not (likely := [part for part in found if part.misfit < worst]):
            break
        usual = float(np.median([part.misfit for part in likely]))
        model = learn([part for part in likely if part.misfit <= _DOUBTFUL * max(usual, _USUAL_MISFIT)], model, prior)
        if english and turn + 1 >= _ROUNDS and len(likely) > _SETTLED * len(found):
            break
    lenience = float(np.clip(np.sqrt(usual / _USUAL_MISFIT), 1, _MOST_LENIENCE))
    return replace(
        model, limits=(lenience * _MISFIT_LIMIT, lenience * (_UNSAID_LIMIT if english else _FOREIGN_UNSAID_LIMIT))
    )


def _jumbled_share(model: Model, utterances: Sequence[Utterance]) -> float:
    """Of texts that fit better with their halves exchanged. A model too poor to judge one clip can still tell that."""
    better = []
    for one in utterances:
        words = one.numbered(model)
        if (jumbled := words[len(words) // 2 :] + words[: len(words) // 2]) != words:
            with suppress(ClipError):
                better.append(_fit(model, one.frames, jumbled) > _fit(model, one.frames, words))
    return sum(better) / max(len(better), 1)


def _fit(model: Model, frames: np.ndarray, words: Sequence[UnitVariants]) -> float:
    return sum(float(piece.path.gains.sum()) for piece in pieces(model, frames, words))


def _with_vague_vowels(model: Model) -> Model:
    """A letter says little about which vowel it is, and a confident wrong guess is not unlearnt."""
    means = model.means.reshape(-1, STATES, GAUSSIANS, WIDTH).copy()
    vowels = [number for number, unit in enumerate(model.units) if unit and most_like(unit)[0] in "AEIOU"]
    centres = means[vowels].mean(axis=(1, 2), keepdims=True)
    means[vowels] += _VAGUENESS * (centres.mean(axis=0) - centres)
    return replace(model, means=means.reshape(model.means.shape))


def label(model: Model, frames: np.ndarray, words: Sequence[UnitVariants]) -> list[Labelled]:
    """Each frame's state, in as many of a clip's pieces as can be aligned."""
    found = []
    with suppress(ClipError):
        for piece in pieces(model, frames, words):
            firsts, _, starts = piece.timed(piece.path)
            places = np.searchsorted(starts, np.arange(len(piece.frames)) + 0.5) - 1
            score = np.inf if speechless(piece, model) > 1 else misfit(piece).score
            found.append(Labelled(piece.frames, piece.path.states[firsts][places], score))
    return found


def learn(parts: Sequence[Labelled], model: Model, prior: Model) -> Model:
    """One step of estimation. `model` says which of a state's Gaussians each frame belongs to."""
    states = np.concatenate([part.states for part in parts])
    frames = np.concatenate([part.frames for part in parts])[np.argsort(states, kind="stable")]
    edges = np.append(0, np.cumsum(np.bincount(states, minlength=len(model.means))))
    groups = []
    counts, means = np.zeros(prior.shares.shape), prior.means.copy()
    for state in (SILENCE, *range(STATES, len(means))):
        rows = slice(state, STATES if state == SILENCE else state + 1)
        own, weights = frames[edges[state] : edges[state + 1]], model.weights[rows].reshape(-1, 2 * DIMENSIONS + 1)
        chosen = (model.terms(own) @ weights.T).argmax(axis=1)
        members = np.eye(len(weights), dtype=np.float32)[chosen].T
        counts[rows] = members.sum(axis=1).reshape(-1, GAUSSIANS)
        sums = (members @ own).reshape(-1, GAUSSIANS, WIDTH)
        means[rows] = (sums + _PRIOR * prior.means[rows]) / (counts[rows, :, None] + _PRIOR)
        own -= means[rows].reshape(-1, WIDTH).astype(np.float32)[chosen]
        groups.append((rows, own, members))

    # Silence is left out of the shared space, which is for telling phones apart.
    residues, weight = frames[edges[STATES] :], _PRIOR * counts.size
    spread = (residues.T @ residues + weight * prior.spread) / (len(residues) + weight)
    totals = counts + _PRIOR * GAUSSIANS * prior.shares
    projection = _discriminants(means[STATES:].reshape(-1, WIDTH), totals[STATES:].ravel(), spread)
    squares = np.zeros((*counts.shape, DIMENSIONS))
    for rows, own, members in groups:
        squares[rows] = (members @ np.square(own @ projection.astype(np.float32))).reshape(-1, GAUSSIANS, DIMENSIONS)
    variances = (squares + _VARIANCE_PRIOR) / (counts[..., None] + _VARIANCE_PRIOR)
    shares = (totals + 1) / (totals + 1).sum(axis=1, keepdims=True)
    return Model(model.units, means, shares, spread, projection, variances)


def _discriminants(means: np.ndarray, counts: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Linear discriminant analysis."""
    whitening = np.linalg.inv(np.linalg.cholesky(spread + 1e-4 * np.eye(WIDTH))).T
    _, directions = np.linalg.eigh(np.cov(means @ whitening, rowvar=False, aweights=counts))
    return whitening @ directions[:, ::-1][:, :DIMENSIONS]
