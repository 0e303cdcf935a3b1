"""Requests become columns: features that are set up, ordered by what they follow, and given an identity."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import xxhash

from melmill.audio import USUAL_RESAMPLER, MixName, ResamplerName
from melmill.corpus.clip import Corpus
from melmill.errors import ClipError, MelmillError, SettingError, unknown
from melmill.features.agreement import agreed
from melmill.features.catalog import default_settings, feature_names, is_front_end, make_feature, requests_for
from melmill.features.contract import ENCODINGS, GAINS, AudioInput, Feature, Item, Layout, Names
from melmill.features.request import Request
from melmill.features.settings import recorded, settings_dict, with_settings

ROUND = "+"  # after an identity, and before the number of times that its values have been made afresh
_SHARED_AUDIO = ("channel", "track")  # a build can give these to all its features at once
_NOT_PASSED = "was made by your own code; pass that feature to this build too"


class AudioSettings(msgspec.Struct, frozen=True):
    """The settings that every feature which reads audio takes, beside `as`."""

    channel: Annotated[int, msgspec.Meta(ge=0, le=1023)] | None = None  # that channel, from 0; None mixes all
    trim: str | None = None  # keep only the audio between this alignment column's start and end
    track: Annotated[int, msgspec.Meta(ge=0, le=1023)] | None = None  # that audio track, from 0; None is the default
    mix: MixName = "level"  # how several channels become one
    resampler: ResamplerName = USUAL_RESAMPLER  # whose filter changes the rate
    peak: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None  # scale each clip to this largest magnitude
    # scale each clip to this many LUFS (ITU-R BS.1770), as far as peak allows
    loudness: Annotated[float, msgspec.Meta(gt=-70, le=0)] | None = None


class ColumnInfo(msgspec.Struct, frozen=True):
    """What a store records about a column."""

    feature: str
    version: int
    settings: dict[str, Any]  # all of them, but for those marked ADDED that are at their default
    given: dict[str, Any] | None  # those that make the column again; None if only the user's code can
    audio: AudioInput | None
    layout: Layout
    facts: dict[str, Any]
    follows: list[str]  # columns that its definition depends on
    needs: list[str]  # those of them whose values it reads
    reads_text: bool
    identity: str  # a hash of all that decides the values; empty once a column that it follows has changed
    encoding: str | None = None  # a narrower type, in which values are to be stored
    first_batching: dict[str, Any] = {}  # settings that decide no value, as `identity` has them, if they differ
    cells: list[str] = []  # as `Feature.cells`
    agrees_in: list[str] = []  # if only the user's code can make it: the audio settings that it takes from front ends
    brought_by: str | None = None  # as `Request.brought_by`; removing that column removes this one
    gives_text: bool = False


class Absent(Feature):
    """Stands for a stored column whose code the build has not been given: its values can be read and checked."""

    def __init__(self, info: ColumnInfo) -> None:
        super().__init__(None)
        self.layout, self.cells = info.layout, tuple(info.cells)

    def compute(self, item: Item) -> Any:
        raise ClipError("missing value", f"it {_NOT_PASSED}")


@dataclass(frozen=True)
class Column:
    """A prepared feature in a build."""

    feature: Feature
    info: ColumnInfo
    required: bool  # a clip that fails it is a failed clip; false if it is only being kept in step


class _Bound(NamedTuple):
    request: Request
    feature: Feature
    follows: list[str]


def digest(*parts: Any) -> int:
    """A 64-bit hash of JSON values."""
    return xxhash.xxh3_64_intdigest(msgspec.json.encode(parts, order="sorted"))


class ColumnSet:
    """The columns of one build: those asked for, and whatever they follow.

    Making one reads nothing, and checks every name and setting; with a function, which may name the corpus's own
    columns, that waits for `prepare`. `shared` holds settings given for the whole build.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        stored: Mapping[str, ColumnInfo],
        shared: Mapping[str, Any],
        read_state: Callable[[Path], bytes] | None = None,
        unreadable: Mapping[str, str] | None = None,
    ) -> None:
        self._read_state, self._unreadable = read_state, unreadable or {}
        self._stored = stored
        self._shared = {name: value for name, value in shared.items() if value is not None}
        self._asked: dict[str, Request] = {}
        self._implied: dict[str, Request] = {}  # built-in features that were only named by another
        self._bound: dict[str, _Bound] = {}  # each after those that it follows
        self._binding: list[str] = []  # those being bound now, each for the one before
        self._front_ends: dict[str, AudioInput] = {}
        self._corpus_columns: set[str] = set()
        self.columns: dict[str, Column] = {}
        for request in (each for asked in requests for each in requests_for(asked)):
            if self._asked.setdefault(request.column, request) != request:
                raise SettingError(f"two features are both called {request.column!r}; rename one with as=NAME")
        self._waits = any(request.feature and request.feature.names_inputs for request in requests)
        if not self._waits:
            self._bind_all()

    def _bind_all(self) -> None:
        self._bind_asked()
        self._front_ends = self._find_front_ends()  # only now, since a setting such as grid= may add one
        if self._front_ends and any(bound.feature.agrees_in for bound in self._bound.values()):
            self._bind_asked()
        for setting in self._shared:
            if not any(setting in bound.request.settings for bound in self._bound.values()):
                raise SettingError(f"--{setting} has no effect on {', '.join(self._bound)}; leave it out")

    def prepare(self, corpus: Corpus, device: str, required: bool = True) -> None:
        """Prepare the features bound so far and add them to `columns`."""
        if self._waits:
            self._corpus_columns, self._waits = {name for clip in corpus.clips for name in clip.extra or ()}, False
            self._bind_all()
        for name, (request, feature, follows) in self._bound.items():
            if isinstance(feature, Absent):
                self.columns.setdefault(name, Column(feature, self._as_stored(name), required))
            elif name not in self.columns:
                stored = self._stored.get(name)
                feature.previous = stored if stored and stored.feature == request.name else None
                feature.read_state = self._read_state
                feature.prepare(corpus, device)
                self.columns[name] = Column(feature, self._describe(name, request, feature, follows), required)

    def features(self) -> list[Feature]:
        """Those bound so far, prepared or not."""
        return [each.feature for each in self._bound.values()]

    def may_read_text(self) -> bool:
        """Before `prepare`, when a function's inputs are not known."""
        return self._waits or any(
            each.feature.reads_text or "text" in each.feature.cells for each in self._bound.values()
        )

    def may_read_corpus(self) -> bool:
        """Whether a column may depend on other clips than the one that it is computed for."""
        return self.may_read_text() or any(
            each.feature.fits or each.feature.learns_layout for each in self._bound.values()
        )

    def revive(self, name: str, corpus: Corpus, device: str) -> None:
        """Add a stored column that was not asked for. If that raises, the set stays usable."""
        try:
            self._bind(name)
            self.prepare(corpus, device, required=False)
        finally:
            self._bound = {column: self._bound[column] for column in self.columns}

    def out_of_step(self) -> list[str]:
        """The stored columns that were not asked for, and must be revived to agree with the front ends."""
        return [
            name
            for name, info in self._stored.items()
            if name not in self._bound and name not in self._front_ends
            if info.audio and (info.agrees_in or set(info.follows) <= {info.audio.trim})
            if self._revived_audio(name) != info.audio
        ]

    def _find_front_ends(self) -> dict[str, AudioInput]:
        """What each front end of the store will read after this build."""
        found = {}
        for name, info in self._stored.items():
            if name not in self._bound and info.given is not None and is_front_end(info.feature):
                # A preset may have been mended since. Looking up a model's front end could start a download.
                found[name] = info.audio if info.feature.startswith("hf:") else self._revived_audio(name)
        for name, (request, feature, _) in self._bound.items():
            if not request.feature and is_front_end(request.name):
                found[name] = feature.audio
        return {name: audio for name, audio in found.items() if audio}

    def _revived_audio(self, name: str) -> AudioInput | None:
        info, bound = self._stored[name], dict(self._bound)
        if info.audio and info.agrees_in and info.identity:
            given = [key for key in AudioSettings.__struct_fields__ if key not in info.agrees_in]
            return agreed(name, info.audio, given, info.agrees_in, self._front_ends, info.audio, asked=False)
        try:
            audio = self._bind(name).audio
            # A model's own rate is known only once its feature is prepared.
            if audio and info.audio and audio.sample_rate is None:
                return msgspec.structs.replace(audio, sample_rate=info.audio.sample_rate)
            return audio
        except MelmillError:  # only the user's code can make it, so it stays as it is
            return info.audio
        finally:
            self._bound = bound

    def _bind_asked(self) -> None:
        self._bound = {}
        for name in self._asked:
            self._bind(name)

    def _bind(self, name: str) -> Feature:
        if name in self._bound:
            return self._bound[name].feature
        if name in self._binding:
            raise SettingError(f"{' follows '.join([*self._binding, name])}; a feature cannot follow itself")
        if name not in self._asked and name in self._stored and self._stored[name].given is None:
            return self._bind_absent(name)
        request = self._find(name)
        follows: list[str] = []

        def follow(other: str) -> Feature:
            follows.append(other)
            return self._bind(other)

        given = {key: value for key, value in request.settings.items() if key in AudioSettings.__struct_fields__}
        elsewhere = {"as", "dtype", *given}.difference(_own_settings(request))
        own = {key: value for key, value in request.settings.items() if key not in elsewhere}
        feature = request.feature or make_feature(request.name, own)
        if request.feature and (given or feature.agrees_in or feature.names_inputs):
            feature = copy.copy(feature)  # the caller may build it again, with other audio or columns
        names = Names({*self._asked, *self._stored}, self._corpus_columns, feature_names(), self._unreadable)
        feature.choose_inputs(name, names)
        with self._while_binding(name):
            feature.bind(follow)
            if feature.audio is not None:
                audio = self._audio(name, request, feature.audio, given, () if follows else feature.agrees_in)
                _set_audio(feature, audio)
                if audio.trim and getattr(self._bind(audio.trim), "layout", None) != Layout("json"):
                    raise SettingError(f"{name}: {audio.trim} holds no start and end to trim to; use trim=alignment")
            elif unused := [key for key in given if key not in self._shared or given[key] != self._shared[key]]:
                raise SettingError(f"{request.name} reads no audio, so it has no {' or '.join(unused)} setting")
            for other in _needs(feature):
                follow(other)
        self._bound[name] = _Bound(request, feature, list(dict.fromkeys(follows)))
        return feature

    def _bind_absent(self, name: str) -> Feature:
        """Other columns may follow what the store has of it, but it cannot be set up for its own sake."""
        info = self._stored[name]
        if not self._binding or not info.identity:
            raise SettingError(f"{name} {_NOT_PASSED}")
        with self._while_binding(name):
            for other in info.follows:
                self._bind(other)
        self._bound[name] = _Bound(Request(name, {}, feature := Absent(info)), feature, info.follows)
        return feature

    @contextmanager
    def _while_binding(self, name: str) -> Iterator[None]:
        self._binding.append(name)
        try:
            yield
        finally:
            self._binding.pop()

    def _as_stored(self, name: str) -> ColumnInfo:
        info = self._stored[name]
        if info.agrees_in and self._revived_audio(name) != info.audio:
            raise SettingError(f"the front ends bring other audio for {name}, which {_NOT_PASSED}")
        for other in info.follows:
            if not self._stored[other].identity.startswith(self.columns[other].info.identity):
                raise SettingError(f"{other} changes, and {name}, which reads it, {_NOT_PASSED}")
        return msgspec.structs.replace(info, identity=info.identity.partition(ROUND)[0])

    def _audio(
        self, name: str, request: Request, usual: AudioInput, given: dict[str, Any], agrees_in: tuple[str, ...]
    ) -> AudioInput:
        """What a column reads: as the user says, else as the front ends do, else as its feature usually does."""
        if any(key in given for key in GAINS):  # together they say one thing
            given = dict.fromkeys(GAINS) | given
        parsed = with_settings(AudioSettings(), given, request.name)
        audio = msgspec.structs.replace(usual, **{key: getattr(parsed, key) for key in given})
        if not agrees_in:
            return audio
        stored = self._stored[name].audio if name in self._stored else None
        return agreed(name, audio, given, agrees_in, self._front_ends, stored, asked=name in self._asked)

    def _find(self, name: str) -> Request:
        """A column is the one asked for, else the one in the store, else the feature of that name."""
        shared = dict(self._shared)
        if name in self._asked:
            request = self._asked[name]
        elif name in self._stored:
            info = self._stored[name]
            assert info.given is not None
            # A column that was not asked for keeps its audio.
            shared = {key: value for key, value in shared.items() if key not in _SHARED_AUDIO}
            given = {key: value for key, value in info.given.items() if key not in shared}
            request = Request(info.feature, given, brought_by=info.brought_by)
        elif name in self._implied:
            request = self._implied[name]
        elif name in feature_names():
            self._implied |= {each.column: each for each in requests_for(Request(name))}
            request = self._implied[name]
        else:
            known = {*self._asked, *self._bound, *self._stored}
            raise SettingError(f"{self._binding[-1]}: {unknown('column', name, known)}")
        taken = (*_own_settings(request), *_SHARED_AUDIO)
        shared = {key: value for key, value in shared.items() if key in taken}
        return msgspec.structs.replace(request, settings=shared | request.settings)

    def _describe(self, name: str, request: Request, feature: Feature, follows: list[str]) -> ColumnInfo:
        settings = settings_dict(feature.settings)
        parents = [self.columns[other].info.identity for other in follows]
        own, audio = feature.identity(), feature.audio and recorded(feature.audio)

        def identity_with(settings: dict[str, Any]) -> str:
            return f"{digest(feature.kind, feature.version, own | settings, audio, parents):016x}"

        # Settings that decide no value stay in the identity as they were when the column was made.
        stored, batching = self._stored.get(name), {}
        if stored and stored.layout.dtype == feature.layout.dtype:
            first = stored.first_batching or {key: stored.settings.get(key) for key in feature.batch_settings}
            batching = first if stored.identity.startswith(identity_with(first)) else {}
        # Parsed settings hold absolute paths, which a later build in another folder can follow.
        typed = {"dtype": request.settings.get("dtype")} | settings | (msgspec.to_builtins(feature.audio) or {})
        given = {
            key: settings.get(key, typed.get(key)) for key in request.settings if key in typed and key != "retrain"
        }
        said = {*request.settings, *(GAINS if request.settings.keys() & GAINS else ())}
        return ColumnInfo(
            feature=request.name,
            version=feature.version,
            settings=recorded(feature.settings),
            given=None if request.feature else given,
            audio=feature.audio,
            layout=feature.layout,
            facts=feature.facts(),
            follows=follows,
            needs=_needs(feature),
            reads_text=feature.reads_text,
            gives_text=feature.gives_text,
            identity=identity_with(batching),
            cells=list(feature.cells),
            agrees_in=[key for key in feature.agrees_in if request.feature and key not in said],
            brought_by=request.brought_by,
            encoding=self._encoding(name, request, feature),
            first_batching=batching if identity_with(batching) != identity_with({}) else {},
        )

    def _encoding(self, name: str, request: Request, feature: Feature) -> str | None:
        """The type asked for with `dtype`, or else the one that `pack` has given the column."""
        stored = self._stored.get(name)
        if "dtype" not in request.settings:
            built_so = stored and "dtype" in (stored.settings if stored.given is None else stored.given)
            packed = stored.encoding if stored and not built_so else None
            return packed if packed and (feature.learns_layout or feature.layout.can_be(packed)) else None
        dtype, known = str(request.settings["dtype"]), ("float32", *ENCODINGS)
        if dtype not in known and not hasattr(feature.settings, "dtype"):  # such a feature has further types
            raise SettingError(f"{name}: {unknown('dtype', dtype, known)}")
        if dtype in ENCODINGS and not feature.learns_layout:
            feature.layout.check_encoding(name, dtype)
        return dtype if dtype in ENCODINGS else None


def _own_settings(request: Request) -> tuple[str, ...]:
    return () if request.feature else default_settings(request.name).__struct_fields__


def _set_audio(feature: Feature, audio: AudioInput) -> None:
    """Also in the feature's own settings, where they have the same name, so that the two never differ."""
    changed = [key for key in AudioSettings.__struct_fields__ if getattr(audio, key) != getattr(feature.audio, key)]
    if own := {key: getattr(audio, key) for key in changed if hasattr(feature.settings, key)}:
        feature.settings = msgspec.structs.replace(feature.settings, **own)
    feature.audio = audio


def _needs(feature: Feature) -> list[str]:
    trim = [feature.audio.trim] if feature.audio and feature.audio.trim else []
    return list(dict.fromkeys([*feature.needs, *trim]))
