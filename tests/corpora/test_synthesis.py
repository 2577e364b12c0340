from itertools import pairwise

import numpy as np
from support import synthesize_speech

from spkmi.corpora.synthesis import Voice


def test_speech_is_determined_by_seed():
    assert np.array_equal(synthesize_speech(voice=3), synthesize_speech(voice=3))
    assert not np.array_equal(synthesize_speech(voice=3), synthesize_speech(voice=3, take=1))


def test_labels_cover_and_match_audio(rng):
    samples, labels = Voice.from_rng("m", rng).synthesize_utterance(30, 16000, rng)
    assert (labels[0].start, labels[-1].end) == (0, len(samples))
    assert all(first.end == second.start for first, second in pairwise(labels))

    def concatenate_phone(phone):
        return np.concatenate([samples[start:end] for start, end, label in labels if label == phone])

    def compute_zero_crossing_rate(phone):
        return np.mean(np.diff(np.sign(concatenate_phone(phone))) != 0)

    assert not concatenate_phone("pau").any()
    assert compute_zero_crossing_rate("s") > 2 * compute_zero_crossing_rate("m")
    assert concatenate_phone("aa").std() > 2 * concatenate_phone("t").std()
