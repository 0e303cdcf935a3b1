"""Packing corpora as other programs do, and watching what melmill reads of them."""

import io
import tarfile
import zipfile

import soundfile
from support import contents, noise

import melmill


def sound(seed, samples=1600, format="WAV", rate=16000):
    soundfile.write(file := io.BytesIO(), noise(samples + seed, seed), rate, format=format)
    return file.getvalue()


def pack(path, members, **options):
    """Write {name: text or bytes}, or such pairs, as the archive that `path` is named as."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pairs = members.items() if isinstance(members, dict) else members
    pairs = [(name, data.encode() if isinstance(data, str) else data or b"") for name, data in pairs]
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", options.get("method", zipfile.ZIP_DEFLATED)) as archive:
            for name, data in pairs:
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "").replace("tgz", "gz"), **options) as archive:
        for name, data in pairs:
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def members_of(folder, lead=""):
    return {lead + str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def built(source, store, features="audio", **options):
    assert melmill.build(source, store, features, **{"jobs": 1} | options).failed == []
    return contents(store)


def count_passes(monkeypatch, log):
    """Have each listing of an archive, and each start of a read of audio, add a line to a file, from any process."""

    def noting(real, what):
        def noted(self, *arguments):
            if not str(arguments[-1]).endswith(".txt"):
                with log.open("a") as file:
                    file.write(f"{what} {self.origin.path.rpartition('/')[2]}\n")
            return real(self, *arguments)

        return noted

    from melmill.locations import archive, tables, tars, zips

    for kind in (archive.Archive, tables.Table):
        monkeypatch.setattr(kind, "_list", noting(kind._list, "list"))
    for kind in (tars.Tar, zips.Zip, tables.Table):
        monkeypatch.setattr(kind, "_reader", noting(kind._reader, "read"))

    def taken():
        lines = sorted(log.read_text().splitlines()) if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    return taken
