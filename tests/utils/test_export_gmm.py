import numpy as np
import pytest
from support import compute_reference_log_likelihoods, read_scores, read_scp

from spkmi.io.kaldi_gmm import read_gmm


def test_exported_model_reproduces_score(spkmi, trained):
    spkmi("export_gmm", trained / "models", "s2", trained / "s2.gmm")
    frames = read_scp(trained / "test/feats.scp")["s2-test0"]
    speaker_likelihoods = compute_reference_log_likelihoods(read_gmm(trained / "s2.gmm"), frames)
    ubm_likelihoods = compute_reference_log_likelihoods(read_gmm(trained / "ubm/final.dubm"), frames)
    expected = read_scores(trained / "scores")["s2", "s2-test0"]
    assert np.mean(speaker_likelihoods - ubm_likelihoods) == pytest.approx(expected, abs=1e-5)


def test_unknown_speaker_is_rejected(spkmi, trained):
    message = spkmi.expect_error("export_gmm", trained / "models", "absent", trained / "absent.gmm")
    assert "<speaker>" in message
    assert "got absent" in message
