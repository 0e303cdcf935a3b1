"""A stretch from anywhere in a recording, without decoding all that comes before it.

It goes by the file's timestamps, which will do for listening. Stored values go by the count of samples.
"""

from contextlib import suppress

import av
import numpy as np

from melmill.audio.channels import downmix
from melmill.audio.data import Data
from melmill.audio.ffmpeg import FFmpegReader
from melmill.errors import ClipError

# Seconds decoded before the stretch: frames lean on earlier ones, and some formats land later than they are told to.
_LEADS = (0.5, 10.0)


class Seeker(FFmpegReader):
    """One track of a recording. Keep it open: a file with no index is then scanned only once."""

    _run = 1  # each frame is placed by its own time

    def __init__(self, data: Data, track: int | None) -> None:
        super().__init__(data, track, fill_gaps=False, format="flac" if data.head[:4] == b"fLaC" else None)
        # The first frame's own time may not allow for the encoder's delay that was cut from it.
        first, second = next(self._all), next(self._all, None)
        self._zero = second.time - first.samples.shape[1] / self.rate if second and second.time else first.time or 0.0

    def read(self, start: float, end: float, channel: int | None) -> np.ndarray:
        """Mono samples between these seconds from the first. There are fewer if the file ends, or cannot be read."""
        first, stream = round(start * self.rate), self._stream
        samples, filled, place = np.zeros(max(0, round(end * self.rate) - first), np.float32), 0, None
        with suppress(av.FFmpegError, ClipError):
            for lead in _LEADS:
                self._container.seek(int((self._zero + max(0.0, start - lead)) / stream.time_base), stream=stream)
                for piece in self._pieces():
                    stated = place if piece.time is None else round((piece.time - self._zero) * self.rate) - first
                    if (
                        stated is None
                        or piece.form.rate != self.rate
                        or (place is None and start > lead and stated > 0)
                    ):
                        break
                    # Timestamps may be rounded to milliseconds, so only a real gap moves a frame.
                    place = stated if place is None or abs(stated - place) > self.rate / 50 else place
                    if place >= len(samples):
                        return samples
                    if (part := piece.samples[:, max(0, -place) : len(samples) - place]).size:
                        filled = max(0, place) + part.shape[1]
                        samples[max(0, place) : filled] = downmix(part.T, channel)
                    place += piece.samples.shape[1]
                if place is not None:
                    break
        return samples[:filled]

    def close(self) -> None:
        super().close()
        self._data.close()

    def _keep_to_frames(self) -> tuple[int, int]:
        """The build has checked every frame."""
        return 0, 0
