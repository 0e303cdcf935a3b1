"""The loader on a store in a bucket, beside the same store on the local disk.

The server is a minimal one for S3's plain requests, on 127.0.0.1, which waits 20 ms before each answer. It shares the
cores with the loader. Run as: python benchmarks/buckets.py [--quick]
"""

import gc
import multiprocessing
import os
import resource
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import soundfile
from common import QUICK, print_table, speech

import melmill
from melmill.store.transfer import transfer

DELAY = 0.02
CLIPS = 200 if QUICK else 3000
WORKERS = 2
# Whisper's batches are padded to 30 s, which slows the local loader too, so the others are the harder cases.
KINDS = {
    "whisper": {"features": "whisper"},
    "kaldi": {"features": "kaldi"},
    "kaldi, 2 s crops": {"features": "kaldi", "crop_seconds": 2, "max_clips": 32},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def begin(self):
        time.sleep(DELAY)
        with self.server.requests.get_lock():
            self.server.requests.value += 1
        return self.server.root / unquote(urlsplit(self.path).path).lstrip("/")

    def answer(self, status, size=0):
        self.send_response(status)
        self.send_header("ETag", "1")
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def do_HEAD(self):
        self.begin()
        self.answer(404)  # asked only of a path that a listing found empty

    def do_PUT(self):
        (path := self.begin()).parent.mkdir(parents=True, exist_ok=True)
        if part := parse_qs(urlsplit(self.path).query).get("partNumber"):
            path = path.with_name(f"{path.name}.{part[0]:0>5}")
        path.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200)

    def do_POST(self):
        """The start or the end of an upload in parts."""
        path, _ = self.begin(), self.rfile.read(int(self.headers["Content-Length"]))
        for part in sorted(path.parent.glob(f"{path.name}.*")):
            with path.open("ab") as file:
                file.write(part.read_bytes())
            part.unlink()
        self.answer(200, len(body := b"<Result><UploadId>1</UploadId></Result>"))
        self.wfile.write(body)

    def do_GET(self):
        path = self.begin()
        if prefix := parse_qs(urlsplit(self.path).query).get("prefix"):
            entry = "<Contents><Key>{}</Key><Size>{}</Size><ETag>1</ETag></Contents>"
            files = (file for file in (path / prefix[0]).rglob("*") if file.is_file())
            entries = "".join(entry.format(file.relative_to(path), file.stat().st_size) for file in files)
            self.answer(200, len(body := f"<ListBucketResult>{entries}</ListBucketResult>".encode()))
            self.wfile.write(body)
            return
        first, last = map(int, self.headers.get("Range", f"=0-{path.stat().st_size - 1}").split("=")[1].split("-"))
        self.answer(206 if "Range" in self.headers else 200, last + 1 - first)
        with path.open("rb") as file:
            self.connection.sendfile(file, first, last + 1 - first)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Workers end with their connections open."""


def serve(root):
    server = Server(("127.0.0.1", 0), Handler)
    server.root, server.requests = root, multiprocessing.Value("l")
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy")
    ]:
        del os.environ[name]
    os.environ |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "AWS_DEFAULT_REGION": "us-east-1"}
    os.environ |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    os.environ |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    return server.requests


def build(folder):
    samples, random = speech(60, 16000), np.random.default_rng(0)
    soundfile.write(folder / "speech.wav", samples, 16000)
    rows = [f"{n},speech.wav,{n % 40},{n % 40 + length:.2f}" for n, length in enumerate(random.uniform(2, 14, CLIPS))]
    (folder / "clips.csv").write_text("\n".join(["id,path,start,end", *rows]))
    melmill.build(
        folder / "clips.csv", folder / "store", features=sorted({kind["features"] for kind in KINDS.values()})
    )
    return folder / "store"


def cpu_seconds():
    """Of this process and the workers that have ended, so without the server's."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def epochs(store, count, requests, **options):
    """Clips a second, CPU microseconds a clip and requests, for each epoch. Starting the workers counts."""
    loader = melmill.torch.loader(store, batch_seconds=240, num_workers=WORKERS, **options)
    found = []
    for _ in range(count):
        start, cpu, asked = time.perf_counter(), cpu_seconds(), requests.value
        clips = sum(len(batch["id"]) for batch in loader)
        found.append(
            (clips / (time.perf_counter() - start), 1e6 * (cpu_seconds() - cpu) / clips, requests.value - asked)
        )
    del loader
    gc.collect()  # which empties the cache
    return found


def main():
    with tempfile.TemporaryDirectory() as name:
        requests, store, url, rows = serve(Path(name, "served")), build(Path(name)), "s3://bucket/store", []
        size = transfer(store, url, lambda done, total: None, prune=False, keep_days=0).size
        for kind, options in KINDS.items():
            os.environ.pop("MELMILL_CACHE_GB", None)
            found = {"local disk, in memory": epochs(store, 2, requests, **options)[1]}
            found["bucket, first epoch"], found["bucket, later epochs"] = epochs(url, 2, requests, **options)
            os.environ["MELMILL_CACHE_GB"] = "0"
            found["bucket, far larger than the cache"] = epochs(url, 1, requests, **options)[0]
            local = next(iter(found.values()))[0]
            for place, (speed, cpu, asked) in found.items():
                rows.append([kind, place, f"{speed:,.0f}", f"{speed / local:.2f}", f"{cpu:,.0f}", f"{asked:,}"])
        print(f"{CLIPS:,} clips ({size / 1e6:,.0f} MB), shuffled, {WORKERS} workers\n")
        header = ["Batches of", "From", "Clips a second", "Times local", "CPU µs a clip", "Requests"]
        print_table(header, rows, ["s3fs", "torch"])


if __name__ == "__main__":
    main()
