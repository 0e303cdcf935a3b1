"""Arrays that another program made, one .npy file per clip."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from melmill.corpus.clip import Clip, Corpus
from melmill.errors import ClipError, SettingError
from melmill.features.contract import Feature, Grid, Item, Layout
from melmill.files import below

_POLLED_FILES = 64  # whose widths and types decide the feature's, where those are not given


class ImportSettings(msgspec.Struct, frozen=True):
    dir: Path | None = None  # the folder of .npy files, named after the clips' ids or audio
    suffix: str = ".npy"  # follows the clip's id in a file's name
    # pitch is Hz, with negatives and NaN made 0; a vector is one row a clip; a sequence's rows are not in time
    kind: Literal["frames", "pitch", "vector", "sequence"] = "frames"
    width: Annotated[int, msgspec.Meta(ge=1)] | None = None  # None is the width that most of the files have
    frame_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None  # rows a second, for frames and pitch
    first_centre: float = 0.0  # the time of the first row, in seconds
    tolerance: Annotated[float, msgspec.Meta(ge=0)] = 0.05  # seconds, beyond one row, by which a length may be off
    time_first: bool = True  # False for files of shape (width, rows)
    dtype: Literal["float32", "float16", "int32", "int64"] | None = None  # None is float32, but integers stay integers


class Imported(Feature):
    """Arrays from a tree of .npy files, one per clip, checked against the audio and tracked like it."""

    defaults = ImportSettings()
    settings: ImportSettings

    def __init__(self, settings: ImportSettings) -> None:
        super().__init__(settings)
        if settings.dir is None:
            raise SettingError("import: name the folder of .npy files, as in import:dir=arrays,frame_rate=50")
        timed = settings.kind in ("frames", "pitch")
        if timed and settings.frame_rate is None:
            raise SettingError(
                "import: give frame_rate, the rows a second, so that lengths can be checked against the audio;"
                " for arrays without rows in time give kind=vector or kind=sequence"
            )
        if not timed and settings.frame_rate is not None:
            raise SettingError(f"import: a {settings.kind} has no frame_rate; leave it out or give kind=frames")
        self._folder = settings.dir
        self.frame_rates = [] if settings.frame_rate is None else [settings.frame_rate]  # any of these may fit

    def prepare(self, corpus: Corpus, device: str) -> None:
        settings = self.settings
        if not self._folder.is_dir():
            raise SettingError(f"cannot import arrays from {self._folder}, which is not a folder; check the path")
        self._root = corpus.root
        dtype: str
        if settings.kind == "pitch":  # whole numbers of Hz are no labels
            self._width, dtype = settings.width or 1, settings.dtype or "float32"
        else:
            forms = [] if settings.width and settings.dtype else self._poll(corpus.clips)
            self._width = settings.width or self._usual_width([width for width, _ in forms], corpus.clips)
            dtype = settings.dtype or self._usual_dtype([dtype for _, dtype in forms])
        self.settings = msgspec.structs.replace(settings, dtype=dtype)
        dtype = "float32" if dtype == "float16" else dtype  # which the store rounds
        grid = None if settings.frame_rate is None else Grid(settings.frame_rate, settings.first_centre)
        self._flat = settings.kind == "vector" or self._width == 1
        width = None if self._width == 1 and settings.kind != "vector" else self._width
        self.layout = Layout(settings.kind, dtype, width, grid)

    def identity(self) -> dict[str, Any]:
        identity = super().identity() | {"width": self._width, "dtype": self.layout.dtype}
        del identity["dir"], identity["suffix"]
        return identity

    def files(self, clip: Clip) -> Sequence[Path]:
        """The file named after the clip's id and, where the corpus has ids of its own, after its audio's path."""
        names = [clip.id]
        if clip.start is None and clip.end is None and clip.channel is None:
            path = Path(clip.path)
            # An id that kept its extension tells apart recordings that the bare path would confuse.
            if path.is_relative_to(self._root) and not clip.id.endswith(path.name):
                names.append(path.relative_to(self._root).with_suffix("").as_posix())
        paths = []
        for name in dict.fromkeys(names):
            with suppress(ClipError):
                paths.append(below(self._folder, name + self.settings.suffix))
        return paths

    def compute(self, item: Item) -> np.ndarray:
        path, values = self._open(item.clip)
        if values.shape[1] != self._width:
            turned = self.settings.kind != "vector" and len(values) == self._width
            raise ClipError(
                "wrong width",
                f"{path} has {values.shape[1]} values per row, not {self._width}"
                + ("; its axes seem to be swapped" if turned else "; make it with the same model as the others"),
            )
        self._check_length(path, len(values), item.seconds)
        values = self._stored(path, values)
        return values.reshape(-1) if self._flat else values

    def _poll(self, clips: Sequence[Clip]) -> list[tuple[int, np.dtype]]:
        """The widths and types of the first usable files."""
        forms = []
        for clip in clips:
            with suppress(ClipError):
                _, values = self._open(clip)
                forms.append((values.shape[1], values.dtype))
            if len(forms) == _POLLED_FILES:
                break
        return forms

    def _usual_width(self, widths: list[int], clips: Sequence[Clip]) -> int:
        if clips and not widths:
            try:
                self._open(clips[0])
            except ClipError as error:
                raise SettingError(
                    f"import: no clip has a usable array in {self._folder}; the first: {error}"
                ) from None
        return mode(widths or [1])

    def _usual_dtype(self, dtypes: list[np.dtype]) -> str:
        if not dtypes and self.previous:  # files that are away for a while do not change the column
            return self.previous.layout.dtype
        integers = [dtype for dtype in dtypes if dtype.kind != "f"]
        if 2 * len(integers) <= len(dtypes):
            return "float32"
        return "int32" if all(np.can_cast(dtype, np.int32) for dtype in integers) else "int64"

    def _open(self, clip: Clip) -> tuple[Path, np.ndarray]:
        """The clip's file and its array as (rows, width), mapped, so that a false header allocates nothing."""
        paths = self.files(clip) or [below(self._folder, clip.id + self.settings.suffix)]
        for path in paths:
            try:
                values = np.lib.format.open_memmap(path, mode="r")
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise ClipError("unreadable array", f"{path}: {error.strerror}") from None
            except Exception as error:  # the header is parsed as Python text, which can fail in many ways
                raise ClipError("unreadable array", f"{path} is not a whole .npy file of numbers ({error})") from None
            return path, self._as_rows(path, np.asarray(values))
        raise ClipError("missing array", f"{' or '.join(map(str, paths))} does not exist; make it or remove the clip")

    def _as_rows(self, path: Path, values: np.ndarray) -> np.ndarray:
        kind, shape = self.settings.kind, values.shape
        if values.dtype.kind not in "fiub":
            raise ClipError("unreadable array", f"{path} holds {values.dtype}, not real numbers")
        if not values.size:
            raise ClipError("empty array", f"{path} has shape {shape}; make it again")
        if kind in ("vector", "pitch"):
            if values.squeeze().ndim <= 1:
                return values.reshape((1, -1) if kind == "vector" else (-1, 1))
            raise ClipError("wrong shape", f"{path} has shape {shape}, but a {kind} has one axis")
        if values.ndim == 3 and len(values) == 1:
            values = values[0]  # a batch of one, as a model returns it
        if values.ndim == 1:
            return values[:, None]
        if values.ndim == 2:
            return values if self.settings.time_first else values.T
        raise ClipError("wrong shape", f"{path} has shape {shape}, but rows in time need one axis or two")

    def _check_length(self, path: Path, rows: int, seconds: float) -> None:
        rates = self.frame_rates
        if rates and all(abs(rows - seconds * rate) > 1 + self.settings.tolerance * rate for rate in rates):
            expected = " or ".join(f"{seconds * rate:.0f} at {rate:g} Hz" for rate in rates)
            raise ClipError(
                "wrong length",
                f"{path} has {rows} rows, but the clip's {seconds:.2f} s need about {expected};"
                " check that it was made from the whole of this audio",
            )

    def _stored(self, path: Path, values: np.ndarray) -> np.ndarray:
        if self.settings.kind == "pitch":
            values = np.where(values > 0, values, 0)  # trackers mark unvoiced frames with 0, a negative number or NaN
        if not (finite := np.isfinite(values)).all():
            row = finite.all(axis=1).argmin()
            raise ClipError("not finite", f"{path} has NaN or infinity, first in row {row}; make it again")
        with np.errstate(over="ignore", invalid="ignore"):
            cast = np.array(values, self.layout.dtype if values.dtype.kind == "f" else self.settings.dtype, order="C")
        # Measurements may be rounded; integers are labels and must come through unchanged.
        rounded = values.dtype.kind == cast.dtype.kind == "f"
        if not (np.isfinite(cast).all() if rounded else np.array_equal(cast, values)):
            raise ClipError("does not fit", f"{path} has values that {cast.dtype} cannot hold; choose another dtype")
        return cast.astype(self.layout.dtype, copy=False)
