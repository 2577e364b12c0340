import numpy as np
import pytest
from support import make_sessions

from spkmi.selection.conditional import estimate_cumulative_bits, rank_by_scatter


def flatten_offsets(offsets):
    """Convert `offsets` (speakers, recordings, components, dim) to vectors and labels, one session per recording."""
    return offsets.reshape(-1, *offsets.shape[2:]), make_sessions(offsets[:, :, None])


def rank_offsets(offsets):
    vectors, sessions = flatten_offsets(offsets)
    return rank_by_scatter(sessions.compute_scatter(vectors))


@pytest.fixture
def offsets(rng):
    """Return offsets whose speaker variance descends in the column order 1, 3, 0, 2."""
    return 3 + rng.normal(size=(300, 1, 2, 4)) * [0.5, 2, 0, 1] + rng.normal(size=(300, 2, 2, 4))


def test_ranking_follows_speaker_variance(offsets):
    assert rank_offsets(offsets) == [1, 3, 0, 2]


def test_cumulative_bits_grow_only_with_informative_features(offsets):
    bits = estimate_cumulative_bits(*flatten_offsets(offsets), [], 0)
    assert 0.3 < bits[0] < bits[1] - 0.04 and bits[3] == pytest.approx(bits[2], abs=0.01)


@pytest.mark.parametrize("component_count", [1, 8])
def test_cumulative_bits_stay_near_zero_for_noise(rng, component_count):
    noise = rng.normal(size=(40, 5, component_count, 768))
    assert estimate_cumulative_bits(*flatten_offsets(noise), [], 0)[-1] < 0.04


def test_session_variance_adds_no_information(rng):
    """Column 0 depends on the speaker, and column 1 on the session. The sessions have 1, 2 and 5 recordings."""
    speakers = [
        [speaker_term + [0, 3] * rng.normal(size=(2, 2)) + rng.normal(size=(size, 2, 2)) for size in (1, 2, 5)]
        for speaker_term in rng.normal(size=(200, 2, 2)) * [1, 0]
    ]
    offsets, sessions = (
        np.concatenate([session for speaker in speakers for session in speaker]),
        make_sessions(speakers),
    )
    assert rank_by_scatter(sessions.compute_scatter(offsets)) == [0, 1]
    first_column_bits, total_bits = estimate_cumulative_bits(offsets, sessions, [], 0)
    assert 0.05 < first_column_bits > total_bits - 0.01


def test_informative_features_rank_first_among_hundreds(rng):
    speaker_std = np.where(np.arange(400) % 80 == 3, 2, 0)
    offsets = rng.normal(size=(30, 1, 2, 400)) * speaker_std + rng.normal(size=(30, 3, 2, 400))
    assert sorted(rank_offsets(offsets)[:5]) == np.flatnonzero(speaker_std).tolist()


def test_duplicate_and_constant_columns_rank_last(rng):
    offsets = rng.normal(size=(50, 1, 20, 2)) * [3, 0.5] + rng.normal(size=(50, 3, 20, 2))
    assert rank_offsets(np.concatenate([offsets[..., [0, 0, 1]], 0 * offsets[..., :1]], axis=3))[1] == 2
