"""The files of a dialogue folder, and the step that makes each."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from melmill.dialogue.records import Record
from melmill.dialogue.source import read_lines
from melmill.errors import MelmillError
from melmill.export.folder import CACHE, OutputFolder

R = TypeVar("R", bound=Record)

STEPS = ("plan", "splice", "encode", "tokens")
TRAIN, TOKEN_IDS, BASIS, FEATURE_FILE = "train.jsonl", "tokens.json", f"{CACHE}/plan.json", "AudioFeat.pt"
STEP_FILES = {step: f"steps/step{number}.jsonl" for number, step in enumerate(STEPS, 1)}
# A step's lists stand for the steps before it as they were. Its other files are named by those lists alone.
LISTS = {step: (name,) for step, name in STEP_FILES.items()} | {"tokens": (STEP_FILES["tokens"], TRAIN, TOKEN_IDS)}
OTHER_FILES = {"plan": (BASIS,), "splice": ("wavs/",), "encode": ("features/",), "tokens": ()}


class Basis(msgspec.Struct, frozen=True):
    """What the plan was made for, which later steps must keep to when they run alone."""

    chunk_size: int
    offline: bool
    noise: str | None


def read_basis(root: Path) -> Basis | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((root / BASIS).read_bytes(), type=Basis)
    return None


def counted(step: str) -> str:
    """The group under which the output folder counts a step's records."""
    return f"records of the {step} step"


def take_over(folder: OutputFolder) -> None:
    """A plan with no ledger is from a melmill that kept none. It made every numbered recording and feature there."""
    if folder.has_ledger or not read_basis(root := folder.root):
        return
    numbered = [path for path in root.glob("wavs/*.wav") if path.stem.isdigit()]
    numbered += (path for path in root.glob(f"features/*/{FEATURE_FILE}") if path.parent.name.isdigit())
    steps = {step: read_lines(root / name) for step, name in STEP_FILES.items() if (root / name).is_file()}
    folder.take_over(
        [BASIS, TRAIN, *STEP_FILES.values(), *(path.relative_to(root).as_posix() for path in numbered)],
        {counted(step): list(map(str, range(len(lines)))) for step, lines in steps.items()},
    )


def read_step(path: Path, step: str, kind: type[R]) -> list[R]:
    """A step's records. People may have edited them."""
    if not path.is_file():
        raise missing_step(path, step)
    records, decoder = {}, msgspec.json.Decoder(kind)
    for number, line in read_lines(path):
        try:
            record = decoder.decode(line)
            if record.idx in records:
                raise ValueError(f"idx {record.idx} is there twice")
        except ValueError as error:
            remedy = f"correct it, or delete the file and run the {step} step again"
            raise MelmillError(f"line {number + 1} of {path} cannot be used ({error}); {remedy}") from None
        records[record.idx] = record
    return list(records.values())


def missing_step(path: Path, step: str) -> MelmillError:
    return MelmillError(f"{path} is missing or was out of date; run the {step} step first")


def write_lines(path: Path, records: Iterable[object]) -> int:
    """Returns their number."""
    with path.open("wb") as file:
        return sum(bool(file.write(msgspec.json.encode(record) + b"\n")) for record in records)
