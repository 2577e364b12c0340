"""The contract of `ScoringBackend`, for the registered GMM backends."""

from dataclasses import replace

import numpy as np
import pytest
from support import draw_frames, make_random_gmm

from spkmi.backend.interface import BackendSettings
from spkmi.backend.registry import BACKENDS, MethodOptions
from spkmi.errors import InputError


@pytest.fixture(params=["llr", "cosine"])
def backend(request, rng):
    nap_matrix = np.linalg.qr(rng.normal(size=(40, 3)))[0].T.astype(np.float32)
    return BACKENDS[request.param](make_random_gmm(rng, 8, 5), BackendSettings(method=request.param), nap_matrix)


@pytest.fixture
def segments(backend, rng):
    """Frames of the target speaker: enrolment, 300 test frames, none, 300 of an impostor, and one."""
    target, impostor = (replace(backend.ubm, means=backend.ubm.means + rng.normal(0, 0.5, (8, 5))) for _ in range(2))
    sources = (target, 2000), (target, 300), (target, 0), (impostor, 300), (target, 1)
    return [draw_frames(rng, gmm, frame_count) for gmm, frame_count in sources]


def compute_scores(backend, enrollment, utterances):
    bank = backend.create_bank([backend.compute_model([enrollment])], 1)
    return np.concatenate(backend.score_utterances(bank, utterances, [np.zeros(1, int)] * len(utterances)))


def compute_contributions(backend, enrollment, segments):
    return backend.compute_contributions(backend.create_bank([backend.compute_model([enrollment])], 1), segments)


def test_contributions_sum_to_score(backend, segments):
    enrollment, *test_segments = segments
    (expected,) = compute_scores(backend, enrollment, [[np.concatenate(test_segments)]])
    assert compute_contributions(backend, enrollment, test_segments).sum() == pytest.approx(expected, abs=1e-5)


def test_contributions_favor_target_segment(backend, segments):
    target, empty, impostor, _ = compute_contributions(backend, segments[0], segments[1:])
    assert target > 2 * abs(impostor) or target > 0 > impostor
    assert empty == 0


def test_score_is_independent_of_block_boundaries(backend, segments):
    frames = segments[1]
    utterances = [[frames], iter(np.split(frames, [7, 200])), np.split(frames, [150])]
    unsplit, *split = compute_scores(backend, segments[0], utterances)
    assert split == pytest.approx([unsplit] * 2, abs=1e-5)


def test_enroll_without_frames_gives_ubm_means(backend):
    assert np.array_equal(backend.compute_model([]), backend.ubm.means.astype(np.float32))


def test_method_options_reject_unregistered_method():
    with pytest.raises(InputError, match=r"`method`.*llr, cosine.*plda"):
        MethodOptions("plda")
