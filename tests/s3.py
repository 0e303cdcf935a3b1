"""An S3 server (moto) on 127.0.0.1, behind a layer that records requests and makes trouble."""

import itertools
import logging
import os
import socket
import threading
import time
from typing import NamedTuple

import pytest

KEY, SECRET = "AKIADUMMYKEYFORTESTS", "dummy/secret+for/tests"
_numbers = itertools.count()


class Request(NamedTuple):
    method: str
    key: str  # empty for a listing
    range: str | None
    signed: bool


class Bucket:
    """One empty bucket at `url`. `put`, `get`, `delete` and `keys` reach it without melmill, and are not recorded."""

    def __init__(self, service):
        from werkzeug.test import Client

        self.name = f"bucket-{next(_numbers)}"
        self.url = f"s3://{self.name}"
        self.requests = []
        self.delay = 0  # seconds added to each request
        self.before = None  # called with each Request; may return a trouble, as `fail` takes them
        self._service, self._direct = service, Client(service)
        self._one_at_a_time = threading.Lock()  # moto's objects are not safe in threads
        self._troubles = []
        self._ask("PUT", "")

    def fail(self, *troubles):
        """Meet each of the next requests with a status (503, 403), "drop", "cut" (half the body) or "mute".

        After "mute" the request has had its effect, and only the answer is lost.
        """
        self._troubles += troubles

    def put(self, key, data):
        self._ask("PUT", key, data=data, content_type="application/octet-stream")
        return f"{self.url}/{key}"

    def get(self, key):
        return self._ask("GET", key).data

    def delete(self, key):
        self._ask("DELETE", key)

    def keys(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        return sorted(s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_bucket(self.name).keys)

    def _ask(self, method, key, **options):
        from urllib.parse import quote

        signature = f"AWS4-HMAC-SHA256 Credential={KEY}/20260101/us-east-1/s3/aws4_request"
        with self._one_at_a_time:
            path = f"/{self.name}/{quote(key)}"
            answer = self._direct.open(path, method=method, headers={"Authorization": signature}, **options)
        assert answer.status_code < 300, answer.data
        return answer

    def __call__(self, environ, respond):
        key = environ["PATH_INFO"].encode("latin-1").decode()[1:].partition("/")[2]
        signature = environ.get("HTTP_AUTHORIZATION") or environ["QUERY_STRING"].partition("X-Amz-Credential=")[2]
        request = Request(environ["REQUEST_METHOD"], key, environ.get("HTTP_RANGE"), bool(signature))
        self.requests.append(request)
        time.sleep(self.delay)
        trouble = self.before(request) if self.before else None
        with self._one_at_a_time:
            trouble = trouble or (self._troubles.pop(0) if self._troubles else None)
        if signature and KEY not in signature:
            trouble = 403
        if isinstance(trouble, int):
            code = {403: "InvalidAccessKeyId", 503: "ServiceUnavailable"}.get(trouble, "InternalError")
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            respond(f"{trouble} {code}", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>Not for {signature}</Message></Error>".encode()]
        body = b""
        if trouble != "drop":
            with self._one_at_a_time:
                body = b"".join(self._service(environ, respond))
        return self._broken(environ, body[: len(body) // 2] if trouble == "cut" else b"") if trouble else [body]

    def _broken(self, environ, part):
        if part:
            yield part
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionResetError


@pytest.fixture(scope="session")
def s3_service():
    pytest.importorskip("s3fs")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    return pytest.importorskip("moto.server").create_backend_app("s3")


@pytest.fixture
def bucket(s3_service, monkeypatch):
    """A Bucket, and an environment in which clients, also in subprocesses, can reach nothing else."""
    from werkzeug.serving import make_server

    from melmill import remote

    made = Bucket(s3_service)
    server = make_server("127.0.0.1", 0, made, threaded=True)
    made.endpoint = f"http://127.0.0.1:{server.port}"
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": made.endpoint,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(remote, "PAUSE", 0.001)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield made
    server.shutdown()
    thread.join()
    remote.disconnect()
