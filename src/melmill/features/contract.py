"""What the engine asks of a feature, and what it hands one."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec
import numpy as np

from melmill.audio import USUAL_RESAMPLER, MixName
from melmill.corpus.clip import Clip, Corpus
from melmill.errors import ClipError, SettingError
from melmill.features.settings import ADDED, recorded

if TYPE_CHECKING:
    from melmill.features.columns import ColumnInfo


class AudioInput(msgspec.Struct, frozen=True):
    """The samples that a feature reads. Features with equal inputs share one resampling."""

    sample_rate: int | None = None  # None keeps each recording's own
    resampler: str = USUAL_RESAMPLER
    channel: int | None = None  # the `channel` setting
    trim: str | None = None  # the `trim` setting: a column whose values hold "start" and "end" in seconds
    track: Annotated[int | None, ADDED] = None  # which of a file's audio tracks
    mix: Annotated[MixName, ADDED] = "level"  # how several channels become one
    peak: Annotated[float | None, ADDED] = None  # scale each clip so that its largest sample is this,
    loudness: Annotated[float | None, ADDED] = None  # or to this many LUFS, as far as `peak` allows


ENCODINGS = ("float16", "int16")  # narrower types in which float32 values may be stored
CLIP_CELLS, OWN_CELL = ("id", "speaker", "text"), "corpus:"  # the latter comes before a column of the corpus's own
OWN_TEXT = "own text"  # a further cell: the text, unless a recogniser gave it
GAINS = ("peak", "loudness")
SAME_SAMPLES = tuple(name for name in AudioInput.__struct_fields__ if name != "sample_rate")  # for `Feature.agrees_in`


class Grid(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a feature's rows lie in time."""

    frame_rate: float | None  # rows a second; None is each recording's own sample rate
    first_centre: float = 0.0  # seconds
    piece_frames: int = 0  # if not 0, the grid starts afresh after this many rows,
    piece_seconds: float = 0.0  # which stand for this much audio

    def times(self, stop: int, start: int = 0) -> np.ndarray:
        """The centres, in seconds, of rows `start` up to `stop`."""
        assert self.frame_rate is not None
        rows = np.arange(start, stop)
        pieces, rows = np.divmod(rows, self.piece_frames) if self.piece_frames else (np.zeros(()), rows)
        return pieces * self.piece_seconds + self.first_centre + rows / self.frame_rate


class Layout(msgspec.Struct, frozen=True):
    """What a feature's values look like: a 1-D or 2-D array, time first; a number; text; or anything JSON can hold."""

    # "pitch" is frames in which 0 means unvoiced; "sequence" has a row per symbol; "vector" is one 1-D array a clip.
    kind: Literal["frames", "pitch", "waveform", "sequence", "vector", "json", "scalar", "text"]
    dtype: str = "float32"  # as the feature gives them. A scalar is kept as float64, int64 or bool.
    width: int | None = None  # values in a row, or in a vector; None if only the values tell
    grid: Grid | None = None

    def __post_init__(self) -> None:
        if np.dtype(self.dtype).kind not in ("fib" if self.kind == "scalar" else "fiu"):
            raise ValueError(f"a value holds numbers, not {self.dtype}")

    @property
    def is_array(self) -> bool:
        return self.kind not in ("json", "scalar", "text")

    @property
    def cell_type(self) -> type | None:
        """The type of a scalar or text, which is a column of the store's table."""
        if self.kind == "scalar":
            return {"f": float, "i": int, "b": bool}[np.dtype(self.dtype).kind]
        return str if self.kind == "text" else None

    def check_encoding(self, column: str, encoding: str) -> None:
        if not self.can_be(encoding):
            takers = "a waveform" if encoding == "int16" else "arrays of float32"
            raise SettingError(f"{column} cannot be stored as {encoding}, which is for {takers}; leave out dtype")

    def can_be(self, encoding: str) -> bool:
        """Whether the values can be stored in this narrower type."""
        return self.is_array and self.dtype == "float32" and (encoding == "float16" or self.kind == "waveform")


class Names(NamedTuple):
    """What a name may stand for in one build."""

    features: Collection[str]  # the columns of the build and of the store
    corpus: Collection[str]  # the corpus's own columns
    built_in: Collection[str]  # features that could be added
    unreadable: Mapping[str, str]  # the table's measurements and annotations, and why a feature cannot have each


def cell_of(clip: Clip, cell: str) -> Any:
    if cell == OWN_TEXT:
        return clip.as_listed().text
    return getattr(clip, cell) if cell in CLIP_CELLS else (clip.extra or {}).get(cell.removeprefix(OWN_CELL))


class Item(Protocol):
    """One clip, as a feature sees it."""

    @property
    def clip(self) -> Clip: ...

    @property
    def seconds(self) -> float:
        """The clip's decoded length, before any trimming."""

    def samples(self, audio: AudioInput) -> tuple[np.ndarray, int]:
        """Mono float32 samples, not to be changed, and their rate. Pass the feature's own `audio`."""

    def sample_count(self, column: str) -> int:
        """How many samples the value of a column in `needs` was made from."""

    def value(self, column: str) -> Any:
        """The whole value of a column in `needs`."""

    def blocks(self, column: str) -> Iterator[np.ndarray]:
        """The same value a few megabytes of rows at a time, for work that must fit long recordings."""


class Stream:
    """A feature's rows for audio that arrives in blocks. They must equal what `compute` gives for the whole."""

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take any number of samples and return the rows that they complete."""
        raise NotImplementedError

    def finish(self) -> np.ndarray:
        """Return the remaining rows or, for a scalar, its value."""
        raise NotImplementedError

    def revise(self, rows: np.ndarray) -> np.ndarray:
        """Apply what needs the whole clip. Called after `finish` on all the rows, in order, in blocks of any size."""
        return rows


class Feature:
    """A value per clip. The engine calls `bind`, `prepare` and `load` once, then `compute` from many threads.

    A feature raises `SettingError` while being set up and `ClipError` for one clip. It must be picklable once
    prepared, because a cluster's workers get a copy.
    """

    kind: ClassVar[str]  # its name in identities: the class's first, which a class that is renamed must spell out
    batch_settings: ClassVar[tuple[str, ...]] = ()  # those that decide how values are joined, and no value
    version: ClassVar[int] = 1  # raise it whenever the same settings would give other values
    checks_values: ClassVar[bool] = False  # whether its arrays are sure to be finite, contiguous and of the right type
    spot_checked: ClassVar[bool] = False  # its identity may miss a change, so each build recomputes a few values to see
    fits: bool = False  # whether it learns a state from the corpus, through `sample`, `fit` and `use`
    refit: bool = False  # whether the user has asked for that state to be learnt afresh
    learns_layout: bool = False  # whether `layout` is a stand-in until `learn` has seen some clips
    names_inputs: ClassVar[bool] = False  # whether it must be given the build's names, through `choose_inputs`
    layout: Layout  # set by the end of `prepare`
    audio: AudioInput | None = None  # None if it reads no samples
    agrees_in: tuple[str, ...] = ()  # what `audio` takes from the store's front ends, unless the user sets it
    previous: "ColumnInfo | None" = None  # during `prepare`, what the store has of this feature in the same column
    read_state: Callable[[Path], bytes] | None = None  # from `prepare` on, it reads what another store has fitted
    needs: tuple[str, ...] = ()  # columns whose values it reads
    reads_text: bool = False  # whether values depend on the clip's text
    gives_text: ClassVar[bool] = False  # whether a value, unless it is empty, is the text of a clip that has none
    cells: tuple[str, ...] = ()  # what it reads with `cell_of`. The store can check these without the feature.
    forkable: bool = True  # false if it keeps threads, processes or a device, which a forked worker would lose
    batch_seconds: float = 0.0  # how much audio `compute_batch` would like at once

    def __init_subclass__(cls) -> None:
        cls.kind = vars(cls).get("kind", cls.__name__)

    def __init__(self, settings: Any) -> None:
        """`settings` is a frozen msgspec Struct that spells out every value."""
        self.settings = settings

    @property
    def reads_files(self) -> bool:
        return type(self).files is not Feature.files

    @property
    def has_side_inputs(self) -> bool:
        return bool(self.cells) or self.reads_files or type(self).inputs is not Feature.inputs

    def choose_inputs(self, column: str, names: Names) -> None:
        """Before `bind`, set `audio`, `needs` and `cells`."""

    def bind(self, column: Callable[[str], "Feature"]) -> None:
        """Look up, by column name, the features that this one follows. A change in one recomputes this one."""

    def prepare(self, corpus: Corpus, device: str) -> None:
        """Look at the whole corpus, after the features that this one follows have."""

    def identity(self) -> dict[str, Any]:
        """All that decides the values, after `prepare`. It leaves out paths and adds such things as weights' hashes."""
        return recorded(self.settings)

    def facts(self) -> dict[str, Any]:
        """What readers need beside the settings, such as a symbol table. It is kept in the store."""
        return {}

    def files(self, clip: Clip) -> Sequence[Path]:
        """Files other than the audio that the value depends on. They are tracked by content, and may be absent."""
        return ()

    def inputs(self, clip: Clip) -> Any:
        """Anything else about the clip that the value depends on, as JSON."""
        return [cell_of(clip, cell) for cell in self.cells] or None

    def findings(self, clip: Clip) -> Sequence[Any]:
        """What its files hold that an earlier release read otherwise, as JSON, so that only such clips are recomputed.

        It is asked only of files that may have changed.
        """
        return ()

    def reads_speaker(self, clip: Clip) -> bool:
        """False if the clip's value is the same for any speaker, though `inputs` holds the speaker."""
        return True

    def sample(self, corpus: Corpus) -> Sequence[Clip]:
        """The clips for `fit`: a bounded number, and the same in every process."""
        return corpus.clips[:: len(corpus.clips) // 8 + 1]

    def learn(self, items: Iterator[Item]) -> None:
        """Set `layout`, from as few of the items as will do. An unchanged column is given its stored one instead."""

    def fit(self, items: Iterator[Item]) -> bytes:
        """A state, which the store keeps for as long as the feature's identity is the same."""
        raise NotImplementedError

    def use(self, state: bytes) -> None:
        """Take the state, before any `compute`."""

    def load(self) -> None:
        """Get ready to compute, if there is work. It may be called again, from any thread, and must then be quick."""

    def warm_up(self) -> None:
        """Run its kernels on a little silence, to compile them early. It may precede `prepare`, fail or be left out."""

    def after_build(self) -> None:
        """Called however the build ends."""

    def compute(self, item: Item) -> Any:
        """The clip's value, as `layout` describes it."""
        raise NotImplementedError

    def compute_batch(self, items: Sequence[Item]) -> list[Any]:
        """For each item its value or its `ClipError`. A value must not depend on the other items."""
        values = []
        for item in items:
            try:
                values.append(self.compute(item))
            except ClipError as error:
                values.append(error)
        return values

    def stream(self, sample_rate: int) -> Stream | None:
        """A stream for one long clip. Without one, the clip is gathered in memory for `compute`."""
        return None
