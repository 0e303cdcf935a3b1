import numpy as np
import pytest
from support import noise

from melmill.dsp.convolution import convolve, spectra


@pytest.mark.parametrize(
    ("count", "length", "start"), [(1, 1, 0), (16384, 1024, 0), (16385, 1025, 1), (50_000, 20_000, 17_000), (9, 40, 30)]
)
def test_it_replaces_the_samples_with_a_stretch_of_the_convolution_and_touches_no_others(count, length, start):
    room, response = noise(count + 2), noise(length, 1)
    expected = room.astype(float)
    size = count + length
    expected[1:-1] = np.fft.irfft(np.fft.rfft(expected[1:-1], size) * np.fft.rfft(response, size), size)[start:][:count]
    convolve(room[1:-1], spectra(response), start)
    np.testing.assert_allclose(room, expected, atol=2e-6 * np.abs(expected).max())
