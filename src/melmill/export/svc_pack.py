"""From a whisper-vits-svc data folder to bundles in one step: a build into a hidden store, then its export."""

import logging
from contextlib import suppress
from pathlib import Path

import melmill
from melmill.building.summary import Progress
from melmill.corpus.clip import Clip, Corpus, Failure
from melmill.corpus.folder import list_folder
from melmill.corpus.text import printable, unreadable
from melmill.errors import CorpusError, MelmillError, SettingError
from melmill.export import Exported, svc
from melmill.export.clips import describe_features, written_ids
from melmill.export.folder import OutputFolder, output_folder
from melmill.extras import require
from melmill.features.imported import Imported, ImportSettings
from melmill.features.request import Request
from melmill.files import below
from melmill.store.folder import is_store, stored_format
from melmill.store.reader import open_whole
from melmill.store.verify import verify

_SUFFIXES = {"ppg": ".ppg.npy", "hubert": ".vec.npy", "f0": ".pit.npy", "spk": ".spk.npy"}

_log = logging.getLogger("melmill")


def pack_bundles(
    wav: Path,
    out: Path,
    *,
    ppg: Path,
    hubert: Path,
    f0: Path,
    spk: Path,
    jobs: int,
    prune: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """Bundle each `wav/<speaker>/<id>.wav` with its arrays from the four folders. `jobs` 0 uses every core."""
    require("torch", "writing .pt bundles")
    for option, folder in {"wav": wav, "ppg": ppg, "hubert": hubert, "f0": f0, "spk": spk}.items():
        if not folder.is_dir():
            raise SettingError(f"{folder} is not a folder; give the right one with --{option}")
        if (suffix := _SUFFIXES.get(option)) and not any(folder.glob(f"*/*{suffix}")):
            raise SettingError(f"{folder} has no <speaker>/<id>{suffix}; give the right folder with --{option}")
    # Extractors differ in their pitch's rate and a bundle does not record it, so either may fit a clip's length.
    pitch = Imported(ImportSettings(f0.absolute(), _SUFFIXES["f0"], "pitch", frame_rate=100.0))
    pitch.frame_rates = [50.0, 100.0]

    def arrays(column: str, folder: Path, **settings: object) -> Request:
        return Request("import", {"as": column, "dir": folder, "suffix": _SUFFIXES[column], **settings})

    features = [
        Request("svc", {"as": "mel"}),
        arrays("ppg", ppg, frame_rate=50),
        arrays("hubert", hubert, frame_rate=50),
        Request("import", {"as": "f0"}, pitch),
        arrays("spk", spk, kind="vector"),
    ]
    corpus = _read_waves(wav)
    with output_folder(out, "svc", wav, prune) as output:
        if is_store(cache := output.cache()):
            if not output.has_ledger and stored_format(cache) == 1:
                _take_over(output, cache)
            verify(cache)  # so that the build repairs any damage in a store that the user never sees
        # What may be lost is for the output folder to say, and it puts the store back if it refuses.
        summary = melmill.build(corpus, cache, features, jobs=jobs, prune=True, progress=progress)
        if not summary.clips:
            return Exported(0, failed=summary.failed)
        store, failed = melmill.open(cache), {failure.id for failure in summary.failed}
        store = store.take([position for position, id in enumerate(store.ids) if id not in failed])
        output.progress = progress or output.progress
        result = svc.export(store, output, "")
        result.failed = sorted([*summary.failed, *result.failed], key=lambda failure: failure.id)
        if result.written or result.reused:
            output.count(written_ids(store, result), result.failed)
            output.publish(describe_features(store))
        return result


def _take_over(output: OutputFolder, cache: Path) -> None:
    """The melmill that wrote stores of format 1 kept no ledger, and bundled every clip of this one."""
    with suppress(MelmillError):  # then its files are kept, like anyone else's
        store = open_whole(cache)
        names = [*(f"{id}.pt" for id in store.ids), *(f"singer/{speaker}.spk.npy" for speaker in set(store.speakers))]
        output.take_over([name for name in names if below(output.root, name)], {"clips": store.ids})


def _read_waves(folder: Path) -> Corpus:
    """Speakers are the folder's subfolders, and clips the .wav files directly in those."""
    top = list_folder(str(folder.absolute()))
    clips: list[Clip] = []
    corpus, others = Corpus(Path(top.path), "folder", clips), list(top.audio)
    for speaker in sorted([*top.folders, *top.links]):
        try:
            inside = list_folder(top.path + speaker)
        except OSError as error:
            problem = unreadable(top.path + speaker, error)
            corpus.failures.append(Failure(f"{printable(speaker)}/", problem.cause, problem.detail))
            corpus.unreadable.append(top.path + speaker)
            continue
        for name in inside.audio:
            if name.endswith(".wav"):
                clips.append(Clip(printable(f"{speaker}/{name[:-4]}"), inside.path + name, printable(speaker)))
            else:
                others.append(f"{speaker}/{name}")
        others += [f"{speaker}/{name}/" for name in (*inside.folders, *inside.links)]
    if not corpus.clips and not corpus.failures:
        raise CorpusError(f"{folder} has no <speaker>/<id>.wav; give the folder that holds the speakers' folders")
    if others:
        _log.warning("Left out, as they are not <speaker>/<id>.wav: %d, such as %s.", len(others), others[0])
    return corpus
