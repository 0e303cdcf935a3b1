"""The web server, which answers only the user's own browser and serves no file."""

import logging
import re
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, get_type_hints

import bottle
import msgspec
from waitress.server import create_server

from melmill.errors import MelmillError, SettingError
from melmill.report.page import page, policy
from melmill.review.session import Session

MOST_BYTES = 4 << 20  # of a request, which is room for the longest correction
# Any port, since SSH may forward another. Any other name is a site that has pointed itself at this machine.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{policy(served=True)}; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """Runs in threads of its own.

    Attributes
    ----------
    url
        The page's address, with its token.
    launch_url
        An address that leads there only once, for a browser's command line, which other users can read.
    """

    def __init__(self, root: Path, port: int) -> None:
        self._session = session = Session(root)
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise SettingError(f"cannot use port {port}: {cause}; give another, or none for a free one") from None
        self._token, launch = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._launch: str | None = launch
        self.port = listener.getsockname()[1]
        self.url, self.launch_url = (f"http://127.0.0.1:{self.port}/{token}/" for token in (self._token, launch))
        self._page, self._calls = page(None), session.calls()
        app = bottle.Bottle()
        app.route("/<path:re:.*>", "ANY", self._answer)
        logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns whenever a request waits, or is cut short
        self._channels: dict[int, Any] = {}
        limits: dict[str, Any] = {"max_request_body_size": MOST_BYTES, "threads": 8, "ident": "melmill"}
        self._waitress = create_server(app, self._channels, sockets=[listener], asyncore_use_poll=True, **limits)
        self._thread = threading.Thread(target=self._waitress.run, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until it is closed, or Ctrl-C is pressed."""
        self._thread.join()

    def close(self) -> None:
        """A decision that is being saved is finished first."""
        if self._channels:
            self._waitress.task_dispatcher.shutdown(timeout=2)
            self._waitress.trigger.pull_trigger(lambda: [channel.close() for channel in [*self._channels.values()]])
            self._thread.join(2)
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _answer(self, path: str) -> bottle.HTTPResponse:
        request = bottle.request
        host, origin = request.environ.get("HTTP_HOST", ""), request.environ.get("HTTP_ORIGIN")
        token, slash, name = path.partition("/")
        if not _HOST.fullmatch(host) or origin not in (None, f"http://{host}"):
            return _response(403, "Only a page of its own, at 127.0.0.1 or localhost, may use this server.")
        if self._launch and secrets.compare_digest(token.encode(), self._launch.encode()):
            self._launch = None
            return _response(303, Location=f"/{self._token}/")
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return _response(403, "Open the whole address that `melmill review` printed when it last started.")
        if request.method == "GET" and not name:
            return _response(200, self._page, "text/html") if slash else _response(303, Location=f"/{token}/")
        if request.method != "POST" or name not in self._calls:
            return _response(404, "There is no such thing here.")
        if request.content_type.partition(";")[0] != "application/json":
            return _response(415, "Send JSON.")
        return _called(self._calls[name], request.body.read())


def _called(call: Callable[[Any], Any], body: bytes) -> bottle.HTTPResponse:
    try:
        asked = msgspec.json.decode(body, type=get_type_hints(call)["asked"])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return _response(400, f"the request is not understood: {error}")
    try:
        return _response(200, msgspec.json.encode(call(asked)), "application/json")
    except (MelmillError, OSError) as error:
        return _response(409, str(error).encode(errors="backslashreplace"))


def _response(status: int, body: str | bytes = "", kind: str = "text/plain", **headers: str) -> bottle.HTTPResponse:
    return bottle.HTTPResponse(body, status, _HEADERS | headers | {"Content-Type": f"{kind}; charset=utf-8"})
