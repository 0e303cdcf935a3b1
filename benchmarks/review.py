"""How long `melmill review` takes to answer, in a large store and deep in a long recording. It needs ffmpeg.

The store's clips share one clip's values, so it takes no time to build. Times are CPU seconds, without the browser's.
"""

import multiprocessing
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from common import QUICK, print_table, speech
from msgspec.structs import replace

import melmill
from melmill.review.queries import Query
from melmill.review.session import Change, Excerpt, Page, Poll, Rows, Session
from melmill.store.index import load_index, stretches
from melmill.store.journal import Journal
from melmill.store.pack import settle

CLIPS, MINUTES = (20_000, 10) if QUICK else (200_000, 180)
FORMATS = ("mp3", "m4a", "flac")
TEXT = "This is the naïve line number {} of a long corpus, which is about as long as most."


def make_store(folder):
    (corpus := folder / "corpus").mkdir()
    soundfile.write(corpus / "short.wav", speech(6, 16000), 16000)
    soundfile.write(folder / "minute.wav", speech(60, 16000), 16000)
    rows = ["id,path,start,end,text", f"short,short.wav,,,{TEXT[:40]}"]
    for suffix in FORMATS:
        ffmpeg, minute = ["ffmpeg", "-v", "error"], folder / f"minute.{suffix}"
        subprocess.run([*ffmpeg, "-i", folder / "minute.wav", minute], check=True)
        looped = ["-stream_loop", str(MINUTES), "-i", minute, *["-c", "copy"] * (suffix != "flac")]
        subprocess.run([*ffmpeg, *looped, corpus / f"long.{suffix}"], check=True)
        rows += [f"{suffix}{n},long.{suffix},{60 * (MINUTES - n)},{60 * (MINUTES - n) + 6},deep" for n in (1, 3)]
    (corpus / "clips.csv").write_text("\n".join(rows))
    melmill.build(corpus, folder / "store", ["whisper", "pitch"])
    with load_index(folder / "store") as index, Journal(index) as journal:
        first = next(record for record in index.records(np.arange(len(index))) if record.id == "short")
        for numbers in stretches(np.arange(1, CLIPS + 1)):
            journal.commit(index.head, [varied(first, n) for n in numbers.tolist()])
    settle(folder / "store")


def varied(record, n):
    levels = replace(record.levels, sample_hash=n, fingerprint=0)
    return replace(record, id=f"c{n}", speaker=f"s{n % 500}", text=TEXT.format(n), serial=n, levels=levels)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        (maker := multiprocessing.Process(target=make_store, args=[Path(scratch)])).start()  # its memory does not count
        maker.join()
        store, rows = Path(scratch) / "store", []

        def timed(what, action):
            began, result = time.process_time(), action()
            rows.append((what, f"{time.process_time() - began:.3f}"))
            return result

        def decide(id, **parts):
            samples = session.rows(Rows([id]))["rows"][0]["samples"]
            session.decide(Change(id, samples, **parts))
            session.rows(Rows([id]))

        session = timed("Start", lambda: Session(store))
        timed("Find the suspects", lambda: session.poll(Poll()))
        timed("The first clip, with loading the kernels", lambda: session.exhibit(Excerpt("c1")))
        timed("Another clip", lambda: session.exhibit(Excerpt(f"c{CLIPS}")))
        for suffix in FORMATS:
            timed(
                f"A clip at the end of {MINUTES} minutes of {suffix}",
                lambda s=suffix: session.exhibit(Excerpt(s + "1")),
            )
            timed("Another there", lambda s=suffix: session.exhibit(Excerpt(s + "3", around=True)))
        timed("The first search", lambda: session.page(Page(Query(search="naive 123"), "a")))
        timed("Another search", lambda: session.page(Page(Query(search="line 77"), "b")))
        timed("Sort by id", lambda: session.page(Page(Query(sort="id"), "c")))
        timed("Drop a clip", lambda: decide("c5", verdict="drop"))
        melmill.decide(store, [f"c{n}" for n in range(10, 5010)], text="Corrected.")
        timed("Correct one, after 5,000", lambda: decide("c6", text="Corrected."))
        timed("`melmill.open` then", lambda: melmill.open(store))
        print_table([f"{CLIPS:,} clips", "CPU seconds"], rows)
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
