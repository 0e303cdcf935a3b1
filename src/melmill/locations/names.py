"""What a path says by itself."""

import os
import re

from melmill import remote

AUDIO_EXTENSIONS = frozenset(
    f".{name}"
    for names in (
        "wav wave w64 rf64 bwf flac aif aiff aifc au snd caf sph nist voc wv ape tta shn",
        "mp3 mp2 mpga ogg oga opus spx m4a m4b aac ac3 eac3 dts amr awb gsm g722 g723 g729 wma mka weba",
        "mp4 m4v mov mkv webm avi wmv asf flv mpg mpeg ts mts m2ts vob mxf ogv 3gp 3g2",
    )
    for name in names.split()
)
MEMORY = "/(memory)"  # the folder of clips that have no file

_ARCHIVE = r"\.(?:zip|tgz|tbz2?|txz|tzst|tar(?:\.(?:gz|bz2|xz|zstd?))?)"
_TABLE = r"\.(?:parquet|arrow)"
_ARCHIVE_NAME, _TABLE_NAME = (re.compile(rf"{each}\Z", re.IGNORECASE) for each in (_ARCHIVE, _TABLE))
PACKED = re.compile(rf"(?:{_ARCHIVE}|{_TABLE})(?=/)", re.IGNORECASE)  # where a path may enter an archive or a table
_SHARD = re.compile(r"(?:[-_.]\d+|\d{4}|^\d+|(?:shard|part|chunk|batch)s?\d+)\Z", re.IGNORECASE)

# A URL is held as /s3:bucket/key, which the rules for paths leave whole. No `..` can lead from it to another bucket.
_REMOTE = tuple(f"/{scheme}:" for scheme in remote.SCHEMES)
_URLS = tuple(f"{scheme}://" for scheme in remote.SCHEMES)
_REMOTE_IN_TEXT = re.compile(rf"(?<![\w./-])/({'|'.join(remote.SCHEMES)}):([^/\s]*[^/\s:])")
_URL_IN_TEXT = re.compile(r"""\b[a-z][a-z0-9]{1,9}://[^\s'"]+""", re.IGNORECASE)
_HUB_KINDS = ("datasets", "spaces", "buckets")


def is_audio(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_EXTENSIONS


def is_archive(name: str) -> bool:
    return _ARCHIVE_NAME.search(name) is not None


def is_table(name: str) -> bool:
    return _TABLE_NAME.search(name) is not None


def archive_stem(name: str) -> str:
    return _ARCHIVE_NAME.sub("", name)


def is_shard(name: str) -> bool:
    """Whether an archive is named as one of a series, so that its name says nothing of its members."""
    return is_archive(name) and _SHARD.search(archive_stem(name)) is not None


def outermost(path: str) -> str:
    """The archive or table that a path seems to lead into, or else the path."""
    return path[: found.end()] if (found := PACKED.search(path)) else path


def is_remote(path: str) -> bool:
    return path.startswith(_REMOTE)


def as_path(place: str | os.PathLike[str]) -> str:
    """The path of what a user names. Raises `SettingError` for a URL that cannot be used."""
    name = os.fspath(place).removeprefix("file://")
    return from_url(remote.checked(name)) if remote.is_url(name) else name


def as_file_path(place: str | os.PathLike[str]) -> str:
    """The same where any other scheme can only be part of a file's name, as in `concat:a.wav`."""
    return as_path(name) if (name := os.fspath(place)).startswith(_URLS) else name


def from_url(text: str) -> str:
    """The reverse of `with_urls`, for one path."""
    if not text.startswith(_URLS):
        return text
    scheme, _, rest = text.partition("://")
    steps = 0 if scheme != "hf" else 2 if rest.partition("/")[0] in _HUB_KINDS else 1  # within a repository's name
    return f"/{scheme}:{rest.replace('/', ':', steps)}"


def with_urls(text: str) -> str:
    """A path or a message, with objects named as people name them, and no credentials in any URL."""
    if ":" not in text:
        return text
    text = _URL_IN_TEXT.sub(lambda found: remote.shown(found[0]), text)
    return _REMOTE_IN_TEXT.sub(lambda found: f"{found[1]}://{found[2].replace(':', '/')}", text)


def plain_name(name: str) -> str:
    """What a folder on a path would be called on a disk: an archive's stem, or a bucket's name."""
    return name.rpartition(":")[2] if is_remote("/" + name) else archive_stem(name)
