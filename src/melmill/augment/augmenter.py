"""A store's clips with a list of augmentations applied."""

import copy
import hashlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from melmill.audio.resample import change_speed
from melmill.augment.columns import PITCH, SOUND, TIME, Augmented, Columns, audio_column, missing_audio
from melmill.augment.masks import SpecAugment
from melmill.augment.steps import Apply, Effect, Keep, Speed, Step
from melmill.errors import ClipError, MissingValueError, SettingError
from melmill.features.catalog import feature_names, is_front_end, make_feature
from melmill.features.contract import Grid
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.feature import FrontEndFeature
from melmill.features.request import parse_request
from melmill.store.selection import Names, names_of
from melmill.store.view import Store


def columns_to_load(store: Store, features: Names) -> list[str] | None:
    """The `features`, with the store's audio in place of front ends that are to be computed from it."""
    if features is None:
        return None
    names, named = list(names_of(features)), _named(store, features)
    stored = [name for name in names if name not in named]
    audio = audio_column(store, stored)
    return list(dict.fromkeys([*stored, audio])) if named and audio else names


def _named(store: Store, features: Names) -> dict[str, FrontEndFeature]:
    """The front ends among `features` that the store lacks, by the names that the user gave."""
    named = {}
    for name in () if features is None else names_of(features):
        kind = name if name.startswith("hf:") else name.partition(":")[0]
        is_known = kind.startswith("hf:") or (kind in feature_names() and is_front_end(kind))
        if is_known and name not in store.index.head.features:
            request = parse_request(name)
            feature = make_feature(request.name, request.settings)
            assert isinstance(feature, FrontEndFeature)
            named[name] = feature
    return named


class Augmenter:
    """Reads the clips of `store`, which holds `columns_to_load(store, features)`, with `augment` applied.

    A clip's draws depend on the seed, the epoch and its id alone. Slowing never takes one past `longest` seconds.

    Attributes
    ----------
    front_ends : dict
        Every front end that is served, stored or not.
    """

    def __init__(self, store: Store, features: Names, augment: Any, seed: int, longest: float | None) -> None:
        self._steps, kept = _sorted_out(augment)
        self._store, self._seed, named = store, seed, _named(store, features)
        self._served = list(store.features if features is None else names_of(features))
        if strangers := kept - (set(self._served) & store.features.keys()):
            raise SettingError(f"Keep: {min(strangers)} is not among the stored features that are loaded")
        self.front_ends = {
            name: named[name].frontend if name in named else store.frontend(name)
            for name in self._served
            if name in named or store.input_name(name)
        }
        self._changed = [name for name in self._served if name not in kept]
        definitions = {name: self.front_ends[name].definition for name in self._changed if name in self.front_ends}
        self._masked = {name: d for name, d in definitions.items() if d.spectrum}
        if not self._masked and any(isinstance(step, SpecAugment) for step in self._steps):
            raise SettingError("SpecAugment needs a spectrogram; name a front end among the features, such as 'kaldi'")
        self._limits = sorted({longest or 0, *(limit for d in definitions.values() for limit in _limits(d))} - {0})

        changes = {change for step in self._steps for change in _changes(step)}
        self._columns = None
        if changes or named:
            if (audio := audio_column(store, self._changed)) is None:
                raise missing_audio(store, self._served)
            self._columns = Columns(store, audio, self._changed, named, changes)
            if missing := len(store) - len(self._columns.store.select(features=audio)):
                raise MissingValueError(
                    f"{missing} of the {len(store)} clips in {store.path} have no {audio} to augment; see"
                    f" `melmill info`, or leave them out with melmill.open(store, features={self.reads})"
                )
            if timed := [name for name in kept if TIME in changes and self._columns.is_timed(name)]:
                raise SettingError(f"Keep: {min(timed)} runs along time, so it would not line up after Speed")

    @property
    def stored(self) -> Store:
        """The store with just its columns that are served."""
        store = copy.copy(self._store)
        store.features = {name: info for name, info in store.features.items() if name in self._served}
        return store

    @property
    def reads(self) -> list[str]:
        """The stored columns that a clip may need."""
        return list(dict.fromkeys([*self._store.features, *([self._columns.audio] if self._columns else [])]))

    @property
    def seconds(self) -> np.ndarray:
        """The longest that each clip may become."""
        slowest = min([Fraction(1), *(min(step.factors) for step in self._steps if isinstance(step, Speed) and step.p)])
        seconds = self._store.seconds
        return np.minimum(
            seconds / float(slowest), np.array([*self._limits, np.inf])[np.searchsorted(self._limits, seconds)]
        )

    def timings(self, position: int) -> dict[str, tuple[Grid, float]]:
        """For each served column that runs along time, its grid and the seconds that were trimmed from its start."""
        store, columns, timings = self._store, self._columns, {}
        for name in self._served:
            if columns and name in columns.named:
                timings[name] = self.front_ends[name].grid, columns.store.trimmed(position, columns.audio)
            elif store.features[name].layout.grid:
                timings[name] = store.grid(position, name), store.trimmed(position, name)
        return timings

    def clip(self, position: int, epoch: int) -> dict[str, Any]:
        """The clip after the steps that change its samples. With none drawn, its stored values are served."""
        stored, columns = self._store[position], self._columns
        drawn = self._drawn((Speed, Effect), stored["id"], epoch)
        made = {}
        if columns and (drawn or columns.named):
            try:
                try:
                    made = self._made(columns, position, drawn)
                except ClipError:  # a faster clip may have too few frames for the model, or for its phones
                    made = self._made(columns, position, self._drawn(Effect, stored["id"], epoch))
            except ClipError as error:
                raise ClipError(error.cause, f"{stored['id']}: {error.detail}") from None
        left = {name for name in self._store.features if name not in self._served}
        return {name: made[name] if name in made else stored[name] for name in stored if name not in left} | made

    def masked(self, clip: dict[str, Any], epoch: int) -> dict[str, Any]:
        """The clip, or a crop of it, after the steps that change its front ends' rows."""
        for name, definition in self._masked.items():
            for step, rng in self._drawn(SpecAugment, clip["id"], epoch):
                step(clip[name], definition, rng)
        return clip

    def _drawn(self, kinds: Any, id: str, epoch: int) -> list[tuple[Any, np.random.Generator]]:
        """The steps of these kinds that the clip gets, each with a generator of its own."""
        drawn = []
        for number, step in enumerate(self._steps):
            if isinstance(step, kinds) and step.p:
                rng = np.random.Generator(np.random.PCG64(_Seed(self._seed, int(epoch), id, number)))  # type: ignore[arg-type]
                if rng.random() < step.p:
                    drawn.append((step, rng))
        return drawn

    def _made(self, columns: Columns, position: int, drawn: list[tuple[Any, np.random.Generator]]) -> dict[str, Any]:
        samples = np.require(columns.store[position][columns.audio], requirements=["O", "W"])  # changed in place
        rate = round(columns.store.grid(position, columns.audio).frame_rate or 0)
        speed, changes = Fraction(1), set[str]()
        for step, rng in drawn:
            if not isinstance(step, Speed):
                changes |= _changes(step) if step(samples, rate, rng) else set()
            elif (factor := step.draw(rng)) != 1 and self._fits(len(samples) / rate, factor):
                samples, speed, changes = change_speed(samples, factor), factor, changes | _changes(step)
        clip = Augmented(columns, position, samples, rate, speed, changes)
        return {name: clip.value(name) for name in self._changed}

    def _fits(self, seconds: float, factor: Fraction) -> bool:
        return not any(seconds <= limit < seconds / factor for limit in self._limits)


class _Seed(ISeedSequence):
    """A hash of some values, as a generator's state. NumPy's own seeding takes as long as adding the noise."""

    def __init__(self, *values: int | str) -> None:
        self._hash = hashlib.shake_128(ascii(values).encode())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(self._hash.digest(n_words * np.dtype(dtype).itemsize), dtype)


def _sorted_out(augment: Any) -> tuple[list[Step], set[str]]:
    """The steps, and the columns to keep."""
    steps, kept = list[Step](), set[str]()
    for each in augment if isinstance(augment, Sequence) and not isinstance(augment, str) else [augment]:
        if isinstance(each, Keep):
            kept.update(each.columns)
        elif isinstance(each, Step) or (callable(each) and not isinstance(each, type)):
            steps.append(each if isinstance(each, Step) else Apply(each))
        else:
            raise SettingError(
                f"augment: {each!r} is not an augmentation; give a list such as [Speed(), Noise('folder'),"
                " Reverb('folder'), Gain(), SpecAugment()], from melmill.augment"
            )
    if sum(isinstance(step, Speed) for step in steps) > 1:
        raise SettingError("augment: Speed comes twice; give one all the factors")
    return steps, kept


def _changes(step: Step) -> set[str]:
    if isinstance(step, Speed):
        return {SOUND, TIME}
    return {SOUND, PITCH} if isinstance(step, Apply) else {SOUND} if isinstance(step, Effect) else set()


def _limits(d: Definition) -> list[float]:
    """Lengths in seconds, or 0, past which a clip no longer fits the model or one item of its batch."""
    filling = d.batch_frames and (d.batch_frames - 1) * d.hop_length + (1 if d.center else d.window_length)
    return [samples / d.sample_rate for samples in (d.min_samples, d.piece_samples, d.batch_limit, filling)]
