"""What a folder's name says of its recordings: their speaker, their split, or only what form they have."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from melmill.corpus.text import printable
from melmill.locations import files
from melmill.locations.names import is_audio, is_shard, plain_name

# A folder is named for a role if its name is made of these words alone: wavs_16k and dev-clean, but not dev_patel.
_SPLIT = r"(training|train|development|devel|dev|testing|test|validation|valid|val|evaluation|eval)(?:set)?"
_CONTENT = (
    r"(?:wave?|audio|clip|flac|mp3|m4a|ogg|opus|sph|sound|video)s?(?:files)?(?:16|22|24|32|44|48)?"
    r"|recordings|segments|chunks|slices|samples|utterances|media|data|files|raw"
)
_TEXT = r"txt|texts?|trans|transcripts?|transcriptions?|prompts|labs?"
_ANNOTATION = r"labels?|annotations?|align(?:ed|ments?)?|textgrids?|subs|subtitles|captions|etc|metadata"
_ANNOTATION += r"|srt|vtt|json|stm|[ct]sv|xml|eaf|trs"
_RATE = r"(?:sr)?(?:\d+(?:[._]\d+)?k|(?:8|16|24|32|48|96)000|11025|22050|44100|88200)(?:hz)?|\d\d?bit"
_STATE = (
    r"clean(?:ed)?|noisy|denoised|enhanced|other|set|all|mono|stereo|silence|trimmed|sliced|(?:re|down)sampled"
    r"|normali[sz]ed|(?:pre|un)?processed|original|converted|augmented|outputs?|vocals"
)
_MICROPHONE = (
    r"(?:array|head|headset|lapel|lav|desk|room|close|near|far|distant)?[-_ ]?mic(?:rophone)?s?"
    r"(?:[-_ ]?\d\d?|[-_ ](?:[a-z]|array|head|close|near|far|left|right))?"
    r"|headset|lapel|close[-_]?talk|(?:near|far)[-_]?field|ihm|[sm]dm\d?|ch(?:annel)?[-_ ]?\d\d?"
)
_ROLE_WORD = rf"(?:{_SPLIT}|{_CONTENT}|{_TEXT}|{_ANNOTATION}|{_RATE}|{_STATE}|{_MICROPHONE})"
_NO_ROLE_ALONE = rf"{_STATE}|{_TEXT}|{_ANNOTATION}|{_MICROPHONE}|\d+"  # each may be somebody's initials or number
_HOURS = r"[-_](?:100|360|460|500|960)h?"  # LibriSpeech's
_ROLE = re.compile(rf"(?!(?:{_NO_ROLE_ALONE})$){_ROLE_WORD}(?:[-_ ]?{_ROLE_WORD}){{0,3}}(?:{_HOURS})?", re.IGNORECASE)
_SPLIT_WORD = re.compile(_SPLIT)
_OPENS_WITH_SPLIT = re.compile(rf"{_SPLIT}(?![a-z])", re.IGNORECASE)
_FORM_WORD = re.compile(f"{_CONTENT}|{_TEXT}|{_ANNOTATION}|{_RATE}|{_MICROPHONE}|clean|noisy", re.IGNORECASE)

# Nor is a folder a speaker if it is named for how or when its recordings were made.
EMOTION = re.compile(
    r"neutral|angry|anger|happy|happiness|joy(?:ful)?|sad(?:ness)?|surprised?|fear(?:ful)?|disgust(?:ed)?|calm|contempt"
    r"|bored(?:om)?|excite(?:d|ment)|frustrat(?:ed|ion)|amused|sleepy|anxi(?:ous|ety)|confused|whisper(?:ed|ing)?"
    r"|neu|ang|hap|exc|fru|中立|生气|快乐|伤心|惊喜",
    re.IGNORECASE,
)
_SITTING = r"(?:session|sess|take|day|part|batch|disc|chapter|fold)[-_ ]?\d{1,3}"
_MOOD = rf"(?:(?:very|pleasant)[-_ ])?(?:{EMOTION.pattern})(?:[-_ ](?:low|mid|high|normal|strong))?|emotion(?:s|al)?"
_CONDITION = re.compile(rf"{_MOOD}|{_ROLE_WORD}|{_SITTING}", re.IGNORECASE)
_MAY_BE_SOMEBODY = re.compile(r"[a-z]{0,3}\d*|happy|sleepy|mono", re.IGNORECASE)
_GIVEN_NAMES = ("joy", "ang")  # which are more often people than emotions


@lru_cache(maxsize=4096)
def is_role(name: str) -> bool:
    """Whether a folder is named for what it holds or is for, as `wavs` and `train` are."""
    return _ROLE.fullmatch(name) is not None


def has_role(parent: str, name: str) -> bool:
    """The same, except that `Dev` and `Val` are people where the folders beside them are speakers, and no splits."""
    if name.lower() not in ("dev", "val"):
        return is_role(name)
    beside = [other for other in _beside(parent, name) if other.lower() not in ("dev", "val") or other.islower()]
    if any(_OPENS_WITH_SPLIT.match(other) for other in beside):
        return True
    people = (other for other in beside if not _CONDITION.fullmatch(other) and _holds_audio(f"{parent}/{other}"))
    needed = 1 if name.istitle() else 3  # `Dev` is written as a name is, and `dev` as a split is
    return len(list(islice(people, needed))) < needed


def _beside(parent: str, name: str) -> list[str]:
    with suppress(OSError), files.scandir(parent + "/") as entries:
        return [entry.name for entry in entries if entry.name != name and entry.name[0] != "." and entry.is_dir()]
    return []


def _holds_audio(folder: str) -> bool:
    with suppress(OSError), files.scandir(folder) as entries:
        return any(is_audio(entry.name) or _CONDITION.fullmatch(entry.name) for entry in entries)
    return False


def speaker_of(folder: str) -> str | None:
    """The name of the nearest folder that may be a speaker's, at or above an absolute path."""
    return printable(_name_of(speakers_folder(folder))) or None


def _name_of(folder: str) -> str:
    """An archive goes by its stem, and one of a series of shards has no name."""
    if (plain := plain_name(name := os.path.basename(folder))) == name or os.path.isdir(folder):
        return name
    return "" if is_shard(name) else plain


def speakers_folder(folder: str) -> str:
    """The path of that folder, or "" if there is none."""
    parent, _, name = folder.rstrip("/").rpartition("/")
    while name and (not (own := _name_of(f"{parent}/{name}")) or has_role(parent, own) or _is_condition(parent, own)):
        parent, _, name = parent.rpartition("/")
    return name and f"{parent}/{name}"


def _is_condition(parent: str, name: str) -> bool:
    """A name such as `Joy` or `16000` goes by the folders beside it: is that `Ann` and `16001`, or `Sad` and `8000`?"""
    if not _CONDITION.fullmatch(name):
        return False
    if not _MAY_BE_SOMEBODY.fullmatch(name):
        return True
    beside = _beside(parent, name)
    people = sum(not (is_role(other) or _CONDITION.fullmatch(other)) for other in beside)
    emotions = sum(EMOTION.fullmatch(other) is not None for other in beside)
    return emotions > people or not (people or name.lower() in _GIVEN_NAMES)


def split_of(prefix: str) -> str | None:
    """The split that the nearest of these folders is named for: `dev` for `en/dev-clean/84/`."""
    words = (_SPLIT_WORD.search(name.lower()) for name in reversed(prefix.split("/")) if is_role(name))
    return next((word[1] for word in words if word), None)


def split_in(stem: str) -> str | None:
    """The one split that a file is named for: `val` for `ljs_audio_text_val_filelist`."""
    splits = {split_of(word) for word in re.findall("[a-z]+", stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def place_of(folder: str) -> str:
    """A path without the words that only say what form its files have, so that `wav/ann` and `txt/ann` are one."""
    return "".join(f"{name}/" for name in map(_without_form, folder.split("/")) if name)


@lru_cache(maxsize=4096)
def _without_form(name: str) -> str:
    if is_role(name) and not split_of(name):
        return ""
    return "_".join(word for word in re.split("[-_ ]", name) if not _FORM_WORD.fullmatch(word))
