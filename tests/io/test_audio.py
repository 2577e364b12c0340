import numpy as np
import pytest
from audio_files import RATE, encode_audio
from support import make_fifo, synthesize_speech

from spkmi.errors import InputError
from spkmi.io.audio import Audio, read_audio

SAMPLES = synthesize_speech(1, RATE)


def test_resampling_removes_aliasing_band():
    time = np.arange(16000) / 16000
    audio = Audio.from_array(0.25 * (np.sin(2 * np.pi * 1000 * time) + np.sin(2 * np.pi * 6000 * time)), 16000)
    expected = 8192 * np.sin(2 * np.pi * 1000 * time[::2])
    np.testing.assert_allclose(audio.resample_to(8000).samples[50:-50], expected[50:-50], atol=30)


def test_read_audio_accepts_named_pipe(tmp_path):
    assert np.array_equal(read_audio(make_fifo(tmp_path / "fifo", encode_audio(SAMPLES, "alac"))).samples, SAMPLES)


@pytest.mark.parametrize("samples", [None, "a.wav", [[0.1], [0.1, 0.2]], [], [1, 2], [1e300], [np.nan], [1j], {}])
def test_from_array_rejects_invalid_samples(samples):
    with pytest.raises(InputError, match="samples"):
        Audio.from_array(samples, RATE)


@pytest.mark.parametrize("rate", [None, "16000", 0, 0.5, 8000.5, np.nan, np.inf, True, [8000], np.ones(2), 10**400])
def test_from_array_rejects_invalid_rate(rate):
    with pytest.raises(InputError, match="`rate`"):
        Audio.from_array(SAMPLES, rate)


def test_from_array_accepts_other_numeric_types():
    for samples, rate in ((SAMPLES.astype(">i2"), np.int32(RATE)), (SAMPLES / 32768, float(RATE))):
        audio = Audio.from_array(samples, rate)
        assert (audio.rate, audio.samples.tolist()) == (RATE, SAMPLES.tolist())


@pytest.mark.parametrize("samples", [[0, 0], [1, -2], [32767, -32768]])
def test_to_pcm16_preserves_16_bit_samples(samples):
    assert Audio(np.float32(samples), RATE).to_pcm16().tolist() == samples


@pytest.mark.parametrize(
    ("samples", "expected"),
    [([9000.2, -0.7], [9000, -1]), ([0.5, -0.125], [32767, -8192]), ([16384, -65536], [8192, -32767])],
)
def test_to_pcm16_scales_only_quiet_or_clipping_audio(samples, expected):
    assert Audio(np.float32(samples), RATE).to_pcm16().tolist() == expected
