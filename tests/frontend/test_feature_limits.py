"""An outlier in features is rejected with its utterance id or has no effect, and valid heavy tails are accepted."""

import numpy as np
import pytest
from support import read_scp, write_feature_directory

from spkmi.gmm.speaker_models import SpeakerGmmOptions, fit_speaker_gmms
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_gmm import read_gmm
from spkmi.storage.features import Features

VALID_DISTRIBUTIONS = {
    "log-normal": lambda rng, shape: rng.lognormal(3, 2, shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "sparse": lambda rng, shape: 500 * np.maximum(rng.normal(size=shape) - np.linspace(0, 4, shape[1]), 0),
    "flags": lambda rng, shape: 255.0 * (rng.random(shape) < np.geomspace(1e-4, 0.9, shape[1])),
    "codes": lambda rng, shape: rng.choice([0, 1, 2, 1000], shape),
    "mixed scales": lambda rng, shape: rng.standard_t(5, shape) * np.resize([0.1, 0.2, 0.1, 3000], shape[1]),
    "offsets": lambda rng, shape: rng.normal(1e6, 1, shape),
}


def find_rejected_utterances(directory, matrices):
    messages = kaldi_scp.find_load_errors(Features.open(write_feature_directory(directory, matrices)).entries)
    return [message.split()[1].rstrip(":") for message in messages]


@pytest.mark.parametrize("value", [-9999, 1000, 1e10])
@pytest.mark.parametrize("region", [np.s_[5, 2], np.s_[0], np.s_[::25], np.s_[:], np.s_[:, 1]])
@pytest.mark.parametrize(("utterance_count", "corrupt_indices"), [(3, [1]), (8, [0, 3, 7]), (150, [77])])
def test_only_corrupt_utterances_are_rejected(tmp_path, rng, value, region, utterance_count, corrupt_indices):
    matrices = {
        f"u{index:03}": rng.laplace([15, 0, 0, 0], [2, 3, 0.1, 1], (200, 4)) for index in range(utterance_count)
    }
    expected = [f"u{index:03}" for index in corrupt_indices]
    for key in expected:
        matrices[key][region] = value
    assert find_rejected_utterances(tmp_path, matrices) == expected


def test_sentinel_99_is_rejected_in_normalized_features(tmp_path, rng):
    matrices = {name: rng.normal(size=(400, 6)) for name in "abc"}
    matrices["b"][7] = -99
    assert find_rejected_utterances(tmp_path, matrices) == ["b"]


@pytest.mark.parametrize("has_valid_utterance", [False, True])
def test_sentinel_is_rejected_when_it_is_majority(tmp_path, rng, has_valid_utterance):
    matrices = {"a": np.full((500, 6), -9999), "b": np.full((500, 6), -9999)}
    if has_valid_utterance:
        matrices["c"] = rng.normal(size=(50, 6))
    assert find_rejected_utterances(tmp_path, matrices) == ["a", "b"]


@pytest.mark.parametrize("value", [-9999, 1e10])
@pytest.mark.parametrize("threshold", [0, 2])
def test_outlier_in_sparse_column_is_rejected(tmp_path, rng, value, threshold):
    matrices = {f"u{index}": np.maximum(rng.normal(size=(200, 4)) - threshold, 0) for index in range(5)}
    matrices["u3"][7, 1] = value
    assert find_rejected_utterances(tmp_path, matrices) == ["u3"]


@pytest.mark.parametrize("distribution", VALID_DISTRIBUTIONS)
@pytest.mark.parametrize(("utterance_count", "frame_count"), [(100, 400), (1, 30_000), (300, 2)])
def test_valid_distribution_is_accepted(tmp_path, rng, distribution, utterance_count, frame_count):
    draw_matrix = VALID_DISTRIBUTIONS[distribution]
    matrices = {f"u{index}": draw_matrix(rng, (frame_count, 8)) for index in range(utterance_count)}
    assert not find_rejected_utterances(tmp_path, matrices)


@pytest.mark.parametrize(
    "command",
    [
        "train_ubm --num-gauss 4 corrupt out",
        "train_speaker_gmms corrupt out",
        "adapt_map ubm corrupt out",
        "score_trials models corrupt trials out",
        "identify models corrupt out",
        "fit_projection corrupt out",
        "fit_sessions ubm corrupt out",
        "rank_features --criterion conditional --ubm ubm corrupt out",
        "compute_vad --energy-column 0 corrupt",
        "normalize_feats --use-vad false corrupt out",
    ],
)
def test_step_reports_utterance_and_frame_of_outlier(spkmi, trained, monkeypatch, command):
    monkeypatch.chdir(trained)
    matrices = read_scp(trained / "test/feats.scp")
    matrices["s4-test1"][17, 3] = -9999
    write_feature_directory(trained / "corrupt", matrices)
    message = spkmi.expect_error(*command.split())
    assert "s4-test1" in message
    assert "-9999 in frame 17, column 3" in message


@pytest.fixture
def narrow_modes(rng):
    """Frames from two modes of variance 1e-4, with one outlier that is too small to be rejected."""
    frames = rng.normal(np.resize([-0.05, 0.05], 4000)[:, None], 0.01, (4000, 2)).astype(np.float32)
    frames[1001, 0] = 90
    return frames


def test_accepted_outlier_does_not_raise_ubm_variance_floor(spkmi, tmp_path, narrow_modes):
    spkmi("train_ubm", "--num-gauss", 4, write_feature_directory(tmp_path, {"u": narrow_modes}), tmp_path / "ubm")
    gmm = read_gmm(tmp_path / "ubm/final.dubm")
    assert gmm.variances[gmm.weights.argmax(), 0] == pytest.approx(1e-4, rel=0.4)


def test_accepted_outlier_does_not_raise_speaker_variance_floor(narrow_modes):
    gmms = fit_speaker_gmms([narrow_modes], [narrow_modes[:4]], SpeakerGmmOptions(num_gauss=4))
    assert gmms.variances[0, gmms.weights[0].argmax(), 0] == pytest.approx(1e-4, rel=0.4)
