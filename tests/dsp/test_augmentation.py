import numpy as np
import pytest
from scipy.signal import freqz, lfilter

from spkmi.dsp.augmentation import Augmentation, generate_channel_response, generate_room_response


def test_channel_gains_have_documented_distribution():
    frequencies = [20, 4000 * 3 / 11, 4000 * 6 / 11]
    responses = [generate_channel_response(8000, f"u{index}") for index in range(300)]
    gains_db = 20 * np.log10(np.abs([freqz(response, worN=frequencies, fs=8000)[1] for response in responses]))
    assert np.median(gains_db[:, 0]) < -25
    np.testing.assert_allclose(gains_db[:, 1:].std(axis=0), 6, atol=0.8)
    assert abs(np.corrcoef(gains_db[:, 1:].T)[0, 1]) < 0.2


def test_random_channel_applies_response_of_utterance_id(rng):
    samples = rng.normal(0, 1000, 4000).astype(np.float32)
    actual = Augmentation(random_channel=True).augment_samples(samples, 8000, "a")
    np.testing.assert_allclose(actual, lfilter(generate_channel_response(8000, "a"), 1, samples), atol=0.51)


def test_channel_response_has_no_delay():
    response = generate_channel_response(8000, "a")
    assert (response[:16] ** 2).sum() > 0.8 * (response**2).sum()


def test_room_responses_span_documented_reverberation(rng):
    responses = [generate_room_response(8000, rng) for _ in range(200)]
    direct_ratios_db = [-10 * np.log10((response[1:] ** 2).sum()) for response in responses]
    np.testing.assert_allclose([min(direct_ratios_db), max(direct_ratios_db)], [0, 25], atol=1)
    longest = max(responses, key=len)
    decay_rate = np.polyfit(np.arange(16, len(longest)) / 8000, 20 * np.log10(np.abs(longest[16:])), 1)[0]
    assert -60 / decay_rate == pytest.approx(0.6, abs=0.03)


def test_random_room_spans_documented_snr(rng):
    burst = np.concatenate([np.zeros(4000), rng.normal(0, 8000, 4000)]).astype(np.float32)
    outputs = [Augmentation(random_room=True).augment_samples(burst, 8000, f"u{index}") for index in range(100)]
    snrs_db = [20 * np.log10(samples.std() / samples[:4000].std()) for samples in outputs]
    np.testing.assert_allclose([min(snrs_db), max(snrs_db)], [15, 50], atol=2)
