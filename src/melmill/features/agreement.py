"""Columns that are trained together read the same samples: what is not set for one is taken from the front ends."""

import logging
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from melmill.errors import SettingError
from melmill.features.contract import GAINS, AudioInput
from melmill.features.settings import as_typed


def agreed(
    name: str,
    audio: AudioInput,
    given: Collection[str],
    takes: Collection[str],
    front_ends: Mapping[str, AudioInput],
    stored: AudioInput | None,
    asked: bool,
) -> AudioInput:
    """The `audio` of the column `name`, with those settings in `takes` that were not `given` as `front_ends` have them.

    Where they disagree, the column goes with the one that it already matches, in the store or by default. If there is
    none, a waveform of their rate that was `asked` for is refused.
    """
    peers = {column: other for column, other in front_ends.items() if other.sample_rate == audio.sample_rate}
    strict = asked and bool(peers) and "resampler" in takes
    if not peers:
        # At another rate only the times can agree. A recording's own rate may be any front end's, so the level too.
        peers = dict(front_ends)
        takes = [key for key in takes if key == "trim" or (audio.sample_rate is None and key in GAINS)]
    peers = {column: other for column, other in peers.items() if not _differences(audio, other, given)} or peers
    free = [key for key in takes if key not in given]
    offers = {column: _taking(audio, other, free) for column, other in peers.items()}
    first = next(iter(offers.values()), audio)
    disputed = sorted({key for offer in offers.values() for key in _differences(first, offer, free)})
    if not disputed:
        return first

    chosen = stored if stored and stored in offers.values() else _taking(first, audio, disputed)
    choices = {_spelled(offer, disputed): column for column, offer in offers.items()}
    remedy = f"give {name} " + ", or ".join(f"{settings} to match {column}" for settings, column in choices.items())
    if strict and chosen not in offers.values():
        raise SettingError(f"{name} cannot agree with both {' and '.join(choices.values())}; {remedy}")
    unmatched = ", ".join(column for column, offer in offers.items() if offer != chosen)
    logging.getLogger("melmill").warning(
        "%s does not read the same audio as %s; to choose, %s", name, unmatched, remedy
    )
    return chosen


def _differences(one: AudioInput, other: AudioInput, keys: Collection[str]) -> list[str]:
    return [key for key in keys if getattr(one, key) != getattr(other, key)]


def _taking(audio: AudioInput, source: AudioInput, keys: Collection[str]) -> AudioInput:
    return replace(audio, **{key: getattr(source, key) for key in keys})


def _spelled(audio: AudioInput, keys: Collection[str]) -> str:
    return ",".join(f"{key}={as_typed(getattr(audio, key))}" for key in keys)
