"""What a user's function returns: the layout that a few results suggest, and fitting each result to it."""

import json
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from melmill.errors import ClipError
from melmill.features.contract import Grid, Layout
from melmill.tensors import from_tensor

_ENOUGH = 12  # results that say something, which settle the layout
_MOST = 64  # results of any sort
_LONGEST = 1800.0  # seconds of audio, after which one that says something will do
_MANY, _UNLIKE = 8, 1.5  # results, and the ratio of their clips' lengths, at which one shape is no accident
_FAMILIES = {"scalar": "numbers", "text": "text", "json": "JSON"}  # any other kind holds arrays
_SCALARS = {"f": "float64", "i": "int64", "b": "bool"}


class Result(NamedTuple):
    """What is kept of one result."""

    family: str  # "scalar", "text", "json" or "array"
    is_blank: bool  # zeros and empty things, which is how functions spell silence, whatever else they return
    seconds: float  # of its clip
    dtype: np.dtype | None = None
    shape: tuple[int, ...] = ()
    literal: int | None = None  # if it is a plain int


def summarised(result: Any, seconds: float) -> Result:
    if (array := _as_array(result)) is None:
        family = "text" if isinstance(result, str) else "json"
        return Result(family, not fitted(result, Layout("json"), True), seconds)
    literal = result if type(result) is int else None
    return Result("array" if array.ndim else "scalar", not array.any(), seconds, array.dtype, array.shape, literal)


def inferred(results: Iterable[Result], kind: Any, dtype: str | None, grid: Grid | None) -> Layout:
    """The layout that most results have. `kind` and `dtype` are what the user has said, if anything."""
    if kind in ("text", "json"):
        return Layout(kind)
    seen = [] if kind not in (None, "vector") and dtype else list(_enough(results))
    seen = [each for each in seen if each.dtype is not None or not (kind or dtype)]
    if kind is None:
        families = Counter(each.family for each in _telling(seen)).most_common(1)
        kind = families[0][0] if families else "array"
        seen = [each for each in seen if each.family == kind]
    if kind in ("text", "json"):
        return Layout(kind)
    if kind == "scalar":
        return Layout(kind, _SCALARS[np.dtype(dtype).kind if dtype else _scalar_type(seen)])
    telling = _telling(seen)
    if kind == "array":
        kind = "vector" if _are_vectors(telling) else "sequence"
    width = mode(int(np.prod(each.shape)) for each in telling) or None if kind == "vector" and telling else None
    return Layout(kind, _array_dtype(telling, dtype), width, grid)


def fitted(result: Any, layout: Layout, said_kind: bool, rounds: bool = True) -> Any:
    """A copy of the result as the column holds it. `rounds` is false if integers may not be rounded to floats."""
    if result is None:
        raise ClipError("no value", "its function returned None; return a value for every clip that is to be used")
    if layout.kind == "json":
        try:
            return json.loads(json.dumps(result, allow_nan=False, default=lambda part: from_tensor(part).tolist()))
        except (AttributeError, TypeError, ValueError, RecursionError):
            raise _misfit(result, "numbers, text and JSON are what a column holds", "return one of those") from None
    if layout.kind == "text" and isinstance(result, str):
        return result
    array = None if layout.kind == "text" else _as_array(result)
    if array is None or (array.size != 1 if layout.kind == "scalar" else not (array.ndim or said_kind)):
        holds = f"the column holds {_FAMILIES.get(layout.kind, 'arrays')}"
        raise _misfit(result, holds, "return the same sort of value for every clip, or give melmill.feature kind=")
    if layout.kind == "vector":
        if array.squeeze().ndim > 1 or array.size != (layout.width or array.size):
            remedy = 'return one length for every clip, or give melmill.feature kind="sequence"'
            raise _misfit(result, f"the column holds vectors of {layout.width}", remedy)
        array = array.reshape(-1)
    with np.errstate(over="ignore", invalid="ignore"):
        cast = (array := np.atleast_1d(array)).astype(layout.dtype)
        may_round = cast.dtype.kind == "f" and (rounds or array.dtype.kind == "f")
        # Comparing alone would round large integers, and casting back alone would undo a wrap.
        if not may_round and not (np.array_equal(cast, array) and np.array_equal(cast.astype(array.dtype), array)):
            wider = "float32" if array.dtype.kind == "f" else "int64"
            raise _misfit(result, f"the column holds {layout.dtype}", f'give melmill.feature dtype="{wider}"')
    return cast.item() if layout.kind == "scalar" else cast


def _as_array(result: Any) -> np.ndarray | None:
    """None unless it is a real number, or a regular array of them."""
    try:
        array = np.asarray(from_tensor(result))
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "fiub" else None


def _misfit(result: Any, problem: str, remedy: str) -> ClipError:
    array = _as_array(result)
    shown = f"{array.dtype} of shape {array.shape}" if array is not None and array.ndim else reprlib.repr(result)
    return ClipError("does not fit", f"its function returned {shown}, and {problem}; {remedy}")


def _enough(results: Iterable[Result]) -> Iterator[Result]:
    """An int that comes again says nothing more: it may be a limit or a placeholder among floats."""
    telling, seconds = set(), 0.0
    for count, result in enumerate(results, 1):
        yield result
        seconds += result.seconds
        if not result.is_blank:
            telling.add((count,) if result.literal is None else result.literal)
        if len(telling) == _ENOUGH or count == _MOST or (telling and seconds > _LONGEST):
            return


def _telling(results: list[Result]) -> list[Result]:
    return [result for result in results if not result.is_blank] or results


def _are_vectors(results: list[Result]) -> bool:
    """Many clips of very different lengths have given arrays of one length."""
    shapes, seconds = {result.shape for result in results}, [result.seconds for result in results]
    if len(results) < _MANY or len(shapes) > 1 or max(seconds) < _UNLIKE * min(seconds):
        return False
    return len(shape := shapes.pop()) == 1 and shape[0] > 1


def _scalar_type(results: list[Result]) -> str:
    """A function that has given nothing but the literal 0 has not shown its type."""
    types = {result.dtype.kind for result in results if result.dtype is not None}
    return "f" if "f" in types or all(result.literal == 0 for result in results) else "b" if types == {"b"} else "i"


def _array_dtype(results: list[Result], said: str | None) -> str:
    if said:
        return {"float16": "float32", "bool": "int32"}.get(said, said)
    types = [result.dtype for result in results if result.dtype is not None and all(result.shape)]
    if not types or any(dtype.kind == "f" for dtype in types):
        return "float32"
    return "int32" if all(np.can_cast(dtype, np.int32) for dtype in types) else "int64"
