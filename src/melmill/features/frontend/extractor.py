"""The front end that users hold."""

import operator
from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

import melmill
from melmill.errors import SettingError
from melmill.extras import require
from melmill.features.frontend.collate import collate, item_tokens
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.frames import FrameMaker
from melmill.features.frontend.geometry import Geometry
from melmill.features.frontend.presets import PRESETS
from melmill.features.frontend.steps import Batching
from melmill.features.frontend.stream import RowStream
from melmill.features.frontend.tables import silence
from melmill.features.rows import Rows

if TYPE_CHECKING:
    from melmill.audio.data import Source


class FrontEnd:
    """Samples to one model's features. It can be pickled, and shared between threads.

    Attributes
    ----------
    definition : Definition
        Every setting.
    sample_rate, hop_length : int
        The rate that samples must have, in Hz, and the samples from one row to the next.
    width : int
        The values in a row.
    grid : Grid
        Where rows lie in time.
    causal : bool
        Whether `stream` can be used.
    """

    def __init__(self, definition: Definition, saved: dict[str, Any] | None = None) -> None:
        """`saved` holds the settings of the model's own extractor, if it was read from those."""
        self._saved = saved
        try:  # the kernel checks no index, and a Struct checks its ranges only when converted
            self.definition = msgspec.convert(msgspec.structs.asdict(definition), Definition)
        except msgspec.ValidationError as error:
            raise SettingError(f"front end: {error}") from None
        self.geometry = Geometry(self.definition)
        self._batching = self.definition.step(Batching)
        self.sample_rate = definition.sample_rate
        self.hop_length = definition.hop_length
        self.width = definition.width
        self.grid = self.geometry.grid
        self.causal = definition.causal

    def __reduce__(self) -> Any:
        return FrontEnd, (self.definition, self._saved)

    def __repr__(self) -> str:
        return f"<FrontEnd {self._name or 'with its own settings'}: {self.sample_rate} Hz, {self.width} values a row>"

    @property
    def _name(self) -> str | None:
        return next((name for name, preset in PRESETS.items() if preset.definition == self.definition), None)

    @cached_property
    def maker(self) -> FrameMaker:
        """Made on first use, as readers of a store and builds with nothing to do never need Numba."""
        return FrameMaker(self.definition)

    def __call__(self, samples: ArrayLike) -> Rows:
        """The rows of one clip.

        Parameters
        ----------
        samples : (n,) floats
            Mono audio at `sample_rate`, nominally within [-1, 1]. It is rounded to float32.

        Returns
        -------
        Rows : (frame_count(n), width) float32
            Time first, without the model's padding. `rows.samples` is n.

        Raises
        ------
        SettingError
            If the samples are not a 1-D array of floats.
        ClipError
            If a row would not be finite.
        """
        return self.maker.clip(samples)

    def load(self, source: "Source", *, channel: int | None = None, track: int | None = None) -> np.ndarray:
        """A file's samples, mixed and resampled as the model's own loader does. See `melmill.load`."""
        d = self.definition
        return melmill.load(source, d.sample_rate, channel=channel, track=track, resampler=d.resampler, mix=d.mix)[0]

    def frame_count(self, n_samples: int) -> int:
        """How many rows a clip of `n_samples` gives. Nothing is computed."""
        return self.geometry.frame_count(_count(n_samples))

    def token_count(self, n_samples: int) -> int:
        """How many soft tokens the prompt must reserve for a clip of `n_samples`, over all its pieces.

        Nothing is computed. For rows at hand, pass `rows.samples`.
        """
        if not self._batching.token_rows:
            raise SettingError("this front end has no soft tokens; set token_rows to the rows that make one")
        pieces = self.geometry.piece_lengths(_count(n_samples))
        return sum(item_tokens(self._batching, self.geometry.piece_count(n)) for n in pieces)

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        """A clip's rows as the model takes them: a view for each 30 s with Gemma 4 or Voxtral, else all in one."""
        size = self.geometry.item_frames or len(rows)
        return [rows[start : start + size] for start in range(0, len(rows), size or 1)]

    def stream(self) -> RowStream:
        """A stream for one clip: `push` samples in chunks of any size, then `finish`.

        Each returns the rows that it completes, (frames, width) float32. Together they are exactly the whole clip's.

        Raises
        ------
        SettingError
            If the rows depend on the whole clip. The message names a causal variant.
        """
        if not self.causal:
            name = self._name
            remedy = f"use {name}-causal" if f"{name}-causal" in PRESETS else "set scope=running"
            raise SettingError(
                f"{name or 'this front end'} needs the whole clip for its"
                f" {'normalisation' if self.definition.normalize else 'floor'}, so it cannot stream; for values that"
                f" use only the past, {remedy}"
            )
        return self.two_pass_stream()

    def two_pass_stream(self) -> RowStream:
        """A stream for any front end. Its rows are final once they have been through its `revise`, after `finish`."""
        return RowStream(self.maker)

    def collate(self, clips: Iterable[np.ndarray], lengths: Iterable[int] | None = None) -> dict[str, np.ndarray]:
        """A batch with the model's own keys, layout, padding and masks.

        Parameters
        ----------
        clips : arrays of (frames, width)
            Each clip's rows, from this front end or from a store.
        lengths : ints, optional
            Each clip's sample count at `sample_rate`. Rows carry it, but slices and copies do not, and some
            models' batches depend on it.

        Returns
        -------
        dict of arrays
            Batch first. If a clip is longer than one piece, the batch has an item for each piece and "clip_index"
            gives each item's clip.

        Raises
        ------
        SettingError
            If the rows are not this front end's, or lengths are needed and missing.
        ClipError
            If a clip is longer than the model takes. Nothing is ever cut short.
        """
        counts = None if lengths is None else [_count(n) for n in lengths]
        return collate(self._batching, self.geometry, partial(silence, self.definition), list(clips), counts)

    def for_transformers(self, truncation: bool | None = None) -> Any:
        """The model's own extractor from transformers, with melmill's kernel inside.

        It serves processors, pipelines, Trainer and data collators, and what it saves loads without melmill. It differs
        in refusing what transformers' own passes over: an argument that it would ignore, a wrong `sampling_rate`,
        integer samples, and a clip that it would cut short unasked.

        Parameters
        ----------
        truncation
            Whether to cut a clip that is longer than the model takes, in calls that do not say, such as a pipeline's.

        Raises
        ------
        SettingError
            If no extractor in transformers gives this front end's values.
        """
        require("encoders", "for_transformers()")
        from melmill.features.frontend import stand_ins
        from melmill.features.frontend.hub_matching import saved_settings

        return stand_ins.make(self._saved or saved_settings(self.definition, self._name), truncation)


def _count(samples: Any) -> int:
    if not hasattr(samples, "__index__") or getattr(samples, "shape", None) or samples < 0:
        raise SettingError(f"a sample count must be a whole number from 0 up, not {samples!r}")
    return operator.index(samples)
