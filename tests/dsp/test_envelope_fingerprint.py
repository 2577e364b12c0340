from base64 import b64encode

import numpy as np
import pytest
from support import synthesize_speech, write_lines

from spkmi.dsp import envelope_fingerprint
from spkmi.dsp.envelope_fingerprint import compute_envelope_fingerprint, match_envelope_fingerprints
from spkmi.storage.fingerprints import read_fingerprints, write_fingerprints


@pytest.mark.parametrize("sample_rate", [8000, 11025])
@pytest.mark.parametrize("extra_samples", [0, 1, 30, 5000])
def test_fingerprint_does_not_depend_on_block_size(monkeypatch, sample_rate, extra_samples):
    samples = synthesize_speech(8, sample_rate)[: 6 * sample_rate + extra_samples].astype(np.float32)
    expected = compute_envelope_fingerprint(samples, sample_rate)
    monkeypatch.setattr(envelope_fingerprint, "_BLOCK_SECONDS", 2)
    actual = compute_envelope_fingerprint(samples, sample_rate)
    assert actual.anchors == expected.anchors
    np.testing.assert_allclose(actual.changes, expected.changes, atol=1)


def compute_fingerprints(recordings, anchor_count=4):
    return [compute_envelope_fingerprint(samples.astype(np.float32), 8000, anchor_count) for samples in recordings]


@pytest.mark.parametrize("layout", ["JS", "SJ", "JSJ"])
def test_shared_jingle_matches_only_true_copy(rng, layout):
    jingle = 2.0 * synthesize_speech(3, voice=9)
    parts = [{"J": jingle, "S": synthesize_speech(3, take=take)} for take in range(12)]
    recordings = [np.concatenate([part[name] for name in layout]) for part in parts]
    copies = [0.5 * samples[37:] + rng.normal(0, 5, len(samples) - 37) for samples in recordings]
    matches = match_envelope_fingerprints(compute_fingerprints(recordings), compute_fingerprints(copies))
    assert matches == {(index, index) for index in range(12)}


def test_stored_fingerprint_of_earlier_version_matches(tmp_path):
    recordings = [synthesize_speech(4, take=take) for take in range(2)]
    (anchors, changes, _), _ = compute_fingerprints(recordings, anchor_count=2)
    changes_by_band = b64encode(changes.reshape(2, 2, -1).swapaxes(0, 1).tobytes()).decode()
    path = write_lines(tmp_path / "old", [f"a-1 a 398 - {anchors[1] - anchors[0]}:{changes_by_band} -"])
    write_fingerprints(tmp_path / "rewritten", read_fingerprints(path))
    for name in ("old", "rewritten"):
        stored = [fingerprint.metadata.envelope for fingerprint in read_fingerprints(tmp_path / name)]
        assert match_envelope_fingerprints(stored, compute_fingerprints(recordings)) == {(0, 0)}
