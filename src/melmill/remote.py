"""Objects at s3://, gs:// and hf:// URLs. This is the only module that talks to fsspec, which reaches all three.

Credentials and endpoints are each library's own business. They are never taken from a URL, and a library's words
are never repeated in a message, since they may quote a key or a signature.
"""

import atexit
import os
import random
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from melmill.errors import ChangedObjectError, MissingObjectError, RemoteError, SettingError
from melmill.extras import require

T = TypeVar("T")
R = TypeVar("R")
Sink = Callable[[bytes], object]

SCHEMES = ("s3", "gs", "hf")
ATTEMPTS = 7
PAUSE = 0.25  # seconds at most before the second attempt; each later pause may be twice the last
CONNECTIONS = 32  # requests under way at once, in one process
ABSENT = ""  # the version of an object that is not there

_LINK_SECONDS = 300
_CLOSING_SECONDS = 5
_THREAD = "melmill requests"
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://?(.*)", re.DOTALL)  # `Path` makes one slash of the two
_USER = re.compile(r"^(?:[^/]*:.*|[^/]*)@", re.DOTALL)  # a secret key may hold slashes
_HUB_USER = re.compile(r"^(?:[^/@]*:[^/]*|hf_\w+)@")  # in other places there, @ names a revision
_SIGNED = re.compile(r"\?.*(?:sig|credential|token|key|secret)[\w-]*=.*", re.IGNORECASE | re.DOTALL)
_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
    "hf": "HF_TOKEN, or run `hf auth login`",
}
_ENDPOINTS = {"s3": "AWS_ENDPOINT_URL", "gs": "STORAGE_EMULATOR_HOST", "hf": "HF_ENDPOINT"}


class Url(str):
    """A checked URL, with the little of a path's manner that code for either needs."""

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}")

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    def read_bytes(self) -> bytes:
        try:
            return read(self)
        except MissingObjectError:
            raise FileNotFoundError(self) from None


class Range(NamedTuple):
    url: str
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


class Object(NamedTuple):
    url: str
    size: int
    version: str  # changes whenever the bytes do: an ETag, a generation or a blob's id


def is_url(place: object) -> bool:
    """Whether a str or Path is a URL, of any scheme. Asks nothing of the network."""
    return isinstance(place, str | os.PathLike) and _URL.match(os.fspath(place)) is not None


def shown(place: str | os.PathLike[str]) -> str:
    """A path or URL as it may be printed or stored: without a user, a password or a signed query."""
    if not (match := _URL.match(os.fspath(place))):
        return os.fspath(place)
    scheme = match[1].lower()
    rest = _SIGNED.sub("", match[2]) if scheme in SCHEMES else match[2].partition("?")[0]
    return f"{scheme}://{(_HUB_USER if scheme == 'hf' else _USER).sub('', rest)}"


def checked(place: str | os.PathLike[str]) -> Url:
    """A URL in its one spelling, with no last slash. Refuses other schemes, and credentials in it."""
    url = shown(place)
    scheme, _, rest = url.partition("://")
    if scheme not in SCHEMES:
        raise SettingError(f"{url}: {scheme}:// is not supported; use a local path, or s3://, gs:// or hf://")
    if rest != _URL.sub(r"\2", os.fspath(place)):
        raise SettingError(f"{url} was given with credentials in the URL; take them out, and set {_KEYS[scheme]}")
    if not rest.partition("/")[0]:
        raise SettingError(f"{url} names no bucket; write {scheme}://BUCKET/PATH")
    return Url(url.rstrip("/"))


def path_or_url(place: str | os.PathLike[str]) -> Path | Url:
    return checked(place) if is_url(place) else Path(place)


def local(place: str | os.PathLike[str], remedy: str) -> Path:
    """`place` as a path, for what only a local disk can do. A URL is refused with `remedy`."""
    if is_url(place):
        raise SettingError(f"{checked(place)} is not on a local disk; {remedy}")
    return Path(place)


def listing(url: str) -> list[Object]:
    """Every object below `url`, by name; or the object at `url`, if nothing is below it; or none."""
    found = _request(url, "list", lambda service, path: service.list(path))
    scheme = checked(url).partition(":")[0]
    # Consoles make an empty object, whose name ends in a slash, to stand for a folder.
    files = [one for one in found if one["type"] == "file" and not one["name"].endswith("/")]
    return sorted(Object(f"{scheme}://{one['name']}", one["size"], _version(one)) for one in files)


def children(url: str) -> tuple[list[Object], list[str]]:
    """The objects just below `url`, and the names of the folders there."""
    scheme, _, top = checked(url).partition("://")
    try:
        found = _request(url, "list", lambda service, path: service.files.ls(path, detail=True))
    except MissingObjectError:
        return [], []
    found = [one for one in found if one["name"].rstrip("/") != top]
    folders = [one["name"].rstrip("/").rpartition("/")[2] for one in found if one["type"] != "file"]
    files = [one for one in found if one["type"] == "file"]
    return [Object(f"{scheme}://{one['name']}", one["size"], _version(one)) for one in files], folders


def stat(url: str) -> Object | None:
    """The object at `url` as it is now, or None if there is none, as for a folder."""
    try:
        found = _request(url, "read", lambda service, path: service.stat(path))
    except MissingObjectError:
        return None
    return Object(checked(url), found["size"], _version(found)) if found["type"] == "file" else None


def read(url: str, start: int = 0, end: int | None = None, *, version: str | None = None) -> bytes:
    """Bytes `start` up to `end`, or to the object's end if that is sooner. ChangedObjectError unless of `version`."""
    if end is not None and end <= start:
        return b""
    return _request(url, "read", lambda service, path: service.read(path, start, end, version))


def read_ranges(ranges: Sequence[Range]) -> list[bytes]:
    """`read` of many ranges of one service at once, at less cost for each. None may be empty."""
    pieces: list[list[bytes]] = [[] for _ in ranges]
    again = _stream(ranges, [one.append for one in pieces])
    return [again[at] if at in again else b"".join(one) for at, one in enumerate(pieces)]


def copy_ranges(ranges: Sequence[Range], files: Sequence[IO[bytes]]) -> None:
    """The same into empty files. Writing the bytes as they arrive takes a third less work than holding them."""
    for at, data in _stream(ranges, [file.write for file in files]).items():
        files[at].seek(0)
        files[at].write(data)
        files[at].truncate()


def _stream(ranges: Sequence[Range], sinks: Sequence[Sink]) -> dict[int, bytes]:
    """Give each range to its sink. Returns, by number, those that met trouble and were read again whole."""
    done = _request(ranges[0].url, "read", lambda service, path: service.stream(ranges, sinks)) if ranges else ()
    left = [at for at, is_done in enumerate(done) if not is_done]
    return dict(zip(left, each(lambda at: read(*ranges[at]), left), strict=True))


def put(url: str, content: bytes | Path) -> None:
    """Write an object, which appears whole or not at all."""
    _request(url, "write", lambda service, path: service.put(path, content))


def replace(url: str, content: bytes, version: str) -> None:
    """Write a small object if it is still of `version`, which may be ABSENT. Raises ChangedObjectError if not."""
    try:
        _request(url, "write", lambda service, path: service.replace(path, content, version))
    except ChangedObjectError:
        if stat(url) is None or read(url) != content:  # else an attempt worked, and only its answer was lost
            raise


def delete(url: str) -> None:
    """Delete one object, if it is there."""
    try:
        _request(url, "delete", lambda service, path: service.delete(path))
    except MissingObjectError:
        return


def each(function: Callable[[T], R], items: Iterable[T], at_once: int = CONNECTIONS) -> list[R]:
    """`function` of each item, in order, with several requests under way. The first error stops the rest."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def disconnect() -> None:
    """Close this process's connections to S3, and end their threads. No request may be under way."""
    _services.pop((os.getpid(), "s3"), None)
    if loop := _loops.pop(os.getpid(), None):
        loop.end()


def prepare_to_fork() -> None:
    """`disconnect`, if that would leave this thread alone. The next request connects again."""
    if all(each.name.startswith(_THREAD) for each in threading.enumerate() if each is not threading.current_thread()):
        disconnect()


def _version(details: dict[str, Any]) -> str:
    return next((str(details[key]) for key in ("ETag", "generation", "blob_id", "xet_hash") if details.get(key)), "?")


class _Service:
    """What fsspec does alike everywhere. Its interface has no conditions, so each service adds its own."""

    files: Any

    def list(self, path: str) -> Iterable[dict[str, Any]]:
        self.files.invalidate_cache()
        return self.files.find(path, detail=True).values()

    def stat(self, path: str) -> dict[str, Any]:
        return self.files.info(path)

    def put(self, path: str, content: bytes | Path) -> None:
        if isinstance(content, Path):
            self.files.put_file(str(content), path)
        else:
            self.files.pipe_file(path, content)

    def delete(self, path: str) -> None:
        self.files.rm_file(path)

    def read(self, path: str, start: int, end: int | None, version: str | None) -> bytes:
        raise NotImplementedError

    def stream(self, ranges: Sequence[Range], sinks: Sequence[Sink]) -> Sequence[bool]:
        """False for each that is left to `read`."""
        return [False] * len(ranges)

    def replace(self, path: str, content: bytes, version: str) -> None:
        raise NotImplementedError


class _Loop:
    """Runs the requests of one process. fsspec's own loop could never be ended, as a program may be using it too."""

    def __init__(self) -> None:
        import asyncio

        self.loop, self._helpers = asyncio.new_event_loop(), ThreadPoolExecutor(thread_name_prefix=_THREAD)
        self.loop.set_default_executor(self._helpers)
        self._thread = threading.Thread(target=self.loop.run_forever, name=_THREAD, daemon=True)
        self._thread.start()
        self._clients: set[Any] = set()
        self._closing: list[Future[None]] = []

    def close_with(self, owner: object, client: Any) -> None:
        """Have a client closed when its owner goes, or this loop does."""
        self._clients.add(client)
        weakref.finalize(owner, self._close, client).atexit = False

    def _close(self, client: Any) -> None:
        from asyncio import run_coroutine_threadsafe

        if client in self._clients:
            self._clients.discard(client)
            self._closing.append(run_coroutine_threadsafe(client.close(), self.loop))

    def end(self) -> None:
        for client in list(self._clients):
            self._close(client)
        wait(self._closing, _CLOSING_SECONDS)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self._helpers.shutdown()
        self.loop.close()


class _S3(_Service):
    _models: Any = None  # botocore's, whose parsing is most of the cost of connecting in each of a loader's workers

    def __init__(self) -> None:
        if self._connect(anon=False)._request_signer._credentials is None:  # a public bucket needs none
            self._connect(anon=True)
        self.files.retries = 2  # so that one bad page does not start a long listing again
        self._links: dict[str, tuple[float, str]] = {}  # signed ones, and until when they are used

    def _connect(self, *, anon: bool) -> Any:
        from aiobotocore.session import AioSession
        from s3fs import S3FileSystem

        session = AioSession()
        _S3._models = _S3._models or session.get_component("data_loader")
        session.register_component("data_loader", _S3._models)
        loop = _loops[os.getpid()] = _loops.get(os.getpid()) or _Loop()
        settings = {"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": 1}}  # `_request` retries
        settings["signature_version"] = "s3v4"
        options = {"session": session, "config_kwargs": settings, "max_concurrency": 2, "use_listings_cache": False}
        self.files = S3FileSystem(skip_instance_cache=True, anon=anon, loop=loop.loop, **options)
        self.files.close_session = lambda loop, client: None  # it gives up after 0.1 s, and aiohttp then complains
        loop.close_with(self, client := self.files.connect())
        return client

    def read(self, path: str, start: int, end: int | None, version: str | None) -> bytes:
        from fsspec.asyn import sync

        bucket, _, key = path.partition("/")
        conditions = {"IfMatch": version} if version else {}
        if start or end is not None:
            conditions["Range"] = f"bytes={start}-{'' if end is None else end - 1}"

        async def get() -> bytes:
            body = (await self.files._call_s3("get_object", Bucket=bucket, Key=key, **conditions))["Body"]
            try:
                return await body.read()
            finally:
                body.close()

        return sync(self.files.loop, get)

    def stream(self, ranges: Sequence[Range], sinks: Sequence[Sink]) -> Sequence[bool]:
        """Making and signing a request costs botocore several times what sending it does, so one link serves many."""
        import asyncio

        from botocore.awsrequest import AWSPreparedRequest
        from fsspec.asyn import sync

        async def get(one: Range, sink: Sink) -> bool:
            try:
                if self._links.get(one.url, (0.0, ""))[0] < time.time():
                    link = await self.files._url(one.url, expires=2 * _LINK_SECONDS)
                    self._links[one.url] = time.time() + _LINK_SECONDS, link
                headers = {"Range": f"bytes={one.start}-{one.end - 1}"}
                request = AWSPreparedRequest("GET", self._links[one.url][1], headers, None, True)
                async with (await self.files._s3._endpoint.http_session.send(request)).raw as answer:
                    if answer.status == 206 and answer.content_length == one.size:  # aiohttp raises if fewer come
                        async for piece in answer.content.iter_any():
                            sink(piece)
                        return True
            except Exception:  # `read` tries again, and explains
                pass
            self._links.pop(one.url, None)
            return False

        async def get_all() -> list[bool]:
            return await asyncio.gather(*map(get, ranges, sinks))

        return sync(self.files.loop, get_all)

    def replace(self, path: str, content: bytes, version: str) -> None:
        self.files.pipe_file(path, content, **({"IfMatch": version} if version else {"mode": "create"}))


class _Google(_Service):
    def __init__(self) -> None:
        from gcsfs.core import GCSFileSystem

        self.files = GCSFileSystem(skip_instance_cache=True, use_listings_cache=False)

    def read(self, path: str, start: int, end: int | None, version: str | None) -> bytes:
        try:
            return self.files.cat_file(path, start or None, end, generation=version)
        except FileNotFoundError:
            if version and self.files.exists(path):
                raise FileExistsError from None
            raise

    def replace(self, path: str, content: bytes, version: str) -> None:
        from gcsfs.retry import GenerationMismatchError

        try:
            self.files.pipe_file(path, content, if_generation_match=int(version or 0))
        except GenerationMismatchError:
            raise FileExistsError from None


class _Hub(_Service):
    """The hub has no conditional requests. A version is read from the commit that made it."""

    def __init__(self) -> None:
        from huggingface_hub import HfFileSystem

        self.files = HfFileSystem(skip_instance_cache=True)
        self._pinned: dict[tuple[str, str], str] = {}
        self._committing = threading.Lock()  # each write is a commit, and those made at once conflict

    def put(self, path: str, content: bytes | Path) -> None:
        with self._committing:
            super().put(path, content)

    def delete(self, path: str) -> None:
        with self._committing:
            super().delete(path)

    def stat(self, path: str) -> dict[str, Any]:
        return self.files.info(path, refresh=True, expand_info=True)

    def read(self, path: str, start: int, end: int | None, version: str | None) -> bytes:
        if version:
            path = self._pinned.get((path, version)) or self._pin(path, version)
        elif end is None:
            self.files.invalidate_cache(path)  # or it would stop at an earlier version's end
        with self.files.open(path, "rb", cache_type="none") as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)

    def _pin(self, path: str, version: str) -> str:
        details = self.stat(path)
        if _version(details) != version:
            raise FileExistsError
        if not details.get("last_commit"):  # the hub's buckets have no commits, so each read asks again
            return path
        at = self.files.resolve_path(path)
        kind = "" if at.repo_type == "model" else f"{at.repo_type}s/"
        pinned = self._pinned[path, version] = f"{kind}{at.repo_id}@{details['last_commit'].oid}/{at.path_in_repo}"
        return pinned

    def replace(self, path: str, content: bytes, version: str) -> None:
        try:
            current = _version(self.stat(path))
        except FileNotFoundError:
            current = ABSENT
        if current != version:
            raise FileExistsError
        self.put(path, content)


# By process, since a client cannot cross a fork. The parent's stay here, so that a child never closes them.
_services: dict[tuple[int, str], _Service] = {}
_loops: dict[int, _Loop] = {}
_locks: dict[int, threading.Lock] = {}
atexit.register(disconnect)


def _service(scheme: str) -> _Service:
    key = os.getpid(), scheme
    with _locks.setdefault(key[0], threading.Lock()):
        if key not in _services:
            _services[key] = {"s3": _S3, "gs": _Google, "hf": _Hub}[scheme]()
        return _services[key]


def _request(url: str, verb: str, action: Callable[[_Service, str], T]) -> T:
    """Do `action`, again after a pause if the service is busy or the connection fails."""
    url = checked(url)
    scheme, _, path = url.partition("://")
    if (os.getpid(), scheme) not in _services:
        require({"s3": "s3", "gs": "gcs", "hf": "hub"}[scheme], f"{scheme}://")
    attempt = 0
    while True:
        try:
            return action(_service(scheme), path)
        except Exception as error:
            attempt += 1
            failure, passing = _explain(error, scheme, f"cannot {verb} {url}")
            if passing and attempt < ATTEMPTS:
                time.sleep(PAUSE * 2 ** (attempt - 1) * random.SystemRandom().uniform(0.5, 1))
                continue
            if type(failure) is RemoteError:  # the next call reads the settings again, which may have been mended
                _services.pop((os.getpid(), scheme), None)
        raise failure


def _explain(error: Exception, scheme: str, what: str) -> tuple[RemoteError, bool]:
    """Our error for a library's, and whether another attempt may work."""
    cause = error.__cause__ or error
    answer = getattr(cause, "response", None)
    if isinstance(answer, dict):
        code, status = answer.get("Error", {}).get("Code"), answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        code, status = type(cause).__name__, getattr(answer, "status_code", getattr(cause, "code", None))
    kinds = " ".join(kind.__name__ for kind in type(cause).__mro__)
    if isinstance(error, FileExistsError) or status == 412 or code == "ConditionalRequestConflict":
        return ChangedObjectError(f"{what}: it has changed since it was listed; run again"), False
    if code in ("NoSuchBucket", "RepositoryNotFoundError", "RevisionNotFoundError"):
        return RemoteError(f"{what}: there is no such bucket or repository; check its name, or create it"), False
    if isinstance(error, FileNotFoundError) or status == 404:
        return MissingObjectError(f"{what}: there is no such object; check the URL"), False
    if status == 416:
        return MissingObjectError(f"{what}: it is shorter than it should be; upload it again"), False
    if isinstance(error, PermissionError) or status in (401, 403) or re.search("Credential|Profile|Token|Auth", kinds):
        return RemoteError(f"{what}: access was refused ({code}); set {_KEYS[scheme]}, with rights to it"), False
    if status in (408, 429, 500, 502, 503, 504) or code == "RequestTimeout":
        return RemoteError(f"{what}: the service answered {status} {ATTEMPTS} times; try again later"), True
    if re.search("Connect|Timeout|Payload|Incomplete|HTTPClient|ResponseParser|Transport", kinds):
        remedy = f"check the network and {_ENDPOINTS[scheme]}"
        return RemoteError(f"{what}: the connection failed {ATTEMPTS} times ({code}); {remedy}"), True
    return RemoteError(f"{what}: the request failed ({code}); check the URL and {_ENDPOINTS[scheme]}"), False
