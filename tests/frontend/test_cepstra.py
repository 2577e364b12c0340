import numpy as np
import pytest
from scipy.fft import dct
from support import synthesize_speech

from spkmi.errors import InputError
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.extractor import count_frames


def compute_reference_deltas(features):
    padded = np.pad(features, ((2, 2), (0, 0)), "edge")
    return sum(lag * np.roll(padded, -lag, axis=0) for lag in range(-2, 3))[2:-2] / 10


def compute_reference_lfcc(samples, frame_start, fft_size):
    emphasized = np.append(samples[0], samples[1:] - 0.95 * samples[:-1])
    frame = emphasized[frame_start : frame_start + 160] * np.hamming(161)[:160]
    magnitude = abs(np.fft.fft(frame, fft_size))
    edges = [int(frequency / 4000 * (fft_size // 2 - 1) + 0.5) for frequency in np.linspace(300, 3400, 26)]
    outputs = [
        sum(magnitude[k] * (1 - (peak - k) / (peak - start + 1)) for k in range(start, peak))
        + sum(magnitude[k] * (1 - (k - peak) / (end - peak + 1)) for k in range(peak, end + 1))
        for start, peak, end in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    return [*dct(np.log(np.maximum(outputs, 1)), norm="ortho")[1:20], np.log(max(frame @ frame, 1))]


@pytest.mark.parametrize("fft_size", [512, 160, 256, 251, 402, 405])
@pytest.mark.parametrize("dtype", [float, np.int16])
def test_statics_match_definition(fft_size, dtype):
    samples, starts = synthesize_speech().astype(dtype), np.array([0, 1, 80, 4321, 15840])
    expected = [compute_reference_lfcc(samples.astype(float), start, fft_size) for start in starts]
    np.testing.assert_allclose(
        CepstralExtractor(fft_size=fft_size).compute_statics(samples, starts), expected, atol=2e-4
    )


@pytest.mark.parametrize("start", [-1, 841])
def test_out_of_range_frame_start_raises(start):
    with pytest.raises(ValueError, match=f"`starts`.* {start}"):
        CepstralExtractor().compute_statics(np.ones(1000), np.array([0, start]))


def test_batch_matches_single_utterances(rng):
    utterances = [rng.normal(0, 1000, sample_count) for sample_count in (3000, 10, 160, 250, 8000)]
    for actual, samples in zip(CepstralExtractor().compute_batch(utterances), utterances, strict=True):
        np.testing.assert_array_equal(actual, CepstralExtractor().compute_features(samples))


@pytest.mark.parametrize(
    ("sample_count", "frame_count"), [(0, 0), (159, 0), (160, 1), (239, 1), (240, 2), (80_000, 999)]
)
def test_incomplete_frame_is_dropped(sample_count, frame_count):
    assert CepstralExtractor().compute_features(np.ones(sample_count)).shape == (frame_count, 60)
    assert count_frames(CepstralExtractor(), sample_count) == frame_count


def test_gain_changes_only_energy():
    samples = synthesize_speech().astype(float)
    change = CepstralExtractor().compute_features(4 * samples) - CepstralExtractor().compute_features(samples)
    np.testing.assert_allclose(change, np.tile(np.eye(60)[19] * np.log(16), (len(change), 1)), atol=1e-4)


def test_delta_of_ramp_is_slope_with_repeated_edges():
    samples = 10 * np.exp(1.5 * np.arange(640) / 80)  # the log energy rises by 3 per frame
    slopes = CepstralExtractor(preemphasis=0).compute_features(samples)[:, 39]
    np.testing.assert_allclose(slopes, [1.5, 2.4, 3, 3, 3, 2.4, 1.5], rtol=1e-6)


def test_deltas_of_long_recording_match_definition(rng):
    features = CepstralExtractor().compute_features(rng.normal(0, 1000, 400_000))
    np.testing.assert_allclose(features[:, 20:], compute_reference_deltas(features[:, :40]), atol=1e-6)


def test_tone_peaks_in_expected_mel_filter():
    extractor = CepstralExtractor(
        16000, spectrum="power", filter_scale="mel", num_filters=32, low_freq=20, high_freq=8000, num_ceps=31
    )
    cepstra = extractor.compute_features(1000 * np.sin(2 * np.pi * 2100 * np.arange(800) / 16000))[1, :31]
    low_mel, tone_mel, high_mel = 1127 * np.log1p(np.array([20, 2100, 8000]) / 700)
    peak_filter = dct(np.append(0, cepstra), 3, norm="ortho").argmax()
    assert peak_filter == round(33 * (tone_mel - low_mel) / (high_mel - low_mel)) - 1


@pytest.mark.parametrize(
    ("name", "value"), [("high_freq", 5000), ("num_ceps", 24), ("fft_size", 128), ("num_filters", 300)]
)
def test_inconsistent_setting_raises(name, value):
    with pytest.raises(InputError, match=f"`{name}`"):
        CepstralExtractor(**{name: value})
