"""What `pipeline.py` runs beside melmill: python peers.py NAME CORPUS OUT JOBS FILTERS."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np

CORPUS, OUT, JOBS, FILTERS = Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]), np.load(sys.argv[5])
PATHS = sorted(map(str, CORPUS.glob("*/*")))
BY_PYAV = PATHS[0].endswith((".m4a", ".opus"))  # the faster library; see decoding.py
SILENCE = np.zeros(20 * 48000, np.float32)


def in_processes(function):
    function(PATHS[0])  # so that what it imports is imported once
    with multiprocessing.get_context("fork").Pool(JOBS) as pool:
        pool.map(function, PATHS[1:], chunksize=16)


def decode_alone(path):
    """Bare decoding, which keeps nothing, and melmill's resampling of as many samples."""
    from melmill import resample

    if BY_PYAV:
        import av

        with av.open(path) as file:
            count, rate = sum(frame.samples for frame in file.decode(audio=0)), file.streams.audio[0].rate
    else:
        import soundfile

        samples, rate = soundfile.read(path, dtype="float32")
        count = len(samples)
    resample(SILENCE[:count], rate, 16000)


def mel(path):
    """Whisper's, by the quickest libraries, with no padding to 30 s."""
    import soxr
    import torch

    if BY_PYAV:
        import av

        with av.open(path) as file:
            channels = np.hstack([frame.to_ndarray() for frame in file.decode(audio=0)])
            rate = file.streams.audio[0].rate
    else:
        import soundfile

        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        channels = samples.T
    samples = channels[0] if len(channels) == 1 else (channels[0] + channels[1]) / 2
    samples = torch.from_numpy(samples if rate == 16000 else soxr.resample(samples, rate, 16000))
    spectrum = torch.stft(samples, 400, 160, window=torch.hann_window(400), return_complex=True)[:, :-1]
    logs = (torch.from_numpy(FILTERS) @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-10).log10()
    return ((logs.maximum(logs.max() - 8) + 4) / 4).numpy()


def save_mel(path):
    np.save(OUT / Path(path).stem, mel(path))


def by_datasets():
    """Flat arrays and our own decoding are quicker than its Array2D and Audio columns."""
    import datasets

    mel(PATHS[0])
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict({"path": PATHS}).map(
        lambda path: {"mel": mel(path).ravel()},
        input_columns="path",
        num_proc=JOBS,
        writer_batch_size=100,
        cache_file_name=str(OUT / "mels.arrow"),
        new_fingerprint="mels",
    )


def by_lhotse():
    """With its fastest storage. It takes the first channel, since its mix would decode each file again."""
    from lhotse import CutSet, NumpyFilesWriter, RecordingSet, WhisperFbank, WhisperFbankConfig

    ending = Path(PATHS[0]).suffix
    listers = JOBS if ending == ".m4a" else 1  # they pay only where it starts FFmpeg for each file
    cuts = CutSet.from_manifests(RecordingSet.from_dir(CORPUS, f"*{ending}", num_jobs=listers))
    if cuts[0].num_channels > 1:
        cuts = CutSet.from_cuts(cut.with_channels(0) for cut in cuts)
    if cuts[0].sampling_rate != 16000:
        cuts = cuts.resample(16000)
    extractor = WhisperFbank(WhisperFbankConfig(num_filters=80))
    cuts = cuts.compute_and_store_features(
        extractor, OUT, num_jobs=JOBS, storage_type=NumpyFilesWriter, progress_bar=False
    )
    cuts.to_file(OUT / "cuts.jsonl")


if __name__ == "__main__":
    OUT.mkdir()
    {
        "Decode alone": lambda: in_processes(decode_alone),
        "Script": lambda: in_processes(save_mel),
        "datasets.map": by_datasets,
        "Lhotse": by_lhotse,
    }[sys.argv[1]]()
