import numpy as np
from support import make_sessions


def test_residual_matches_explicit_cross_session_pairs(rng):
    session_sizes = [[1, 2, 5], [3, 3]]
    sessions = make_sessions([[range(size) for size in sizes] for sizes in session_sizes])
    vectors, session, expected = rng.normal(size=(14, 3)), sessions.session, 0
    for speaker in (0, 1):
        indices = np.flatnonzero(sessions.speaker == speaker)
        differences = np.array([vectors[i] - vectors[j] for i in indices for j in indices if session[i] != session[j]])
        expected += len(indices) / 14 * differences.T @ differences / (2 * len(differences))
    np.testing.assert_allclose(sessions.compute_scatter(vectors).residual, expected)
    np.testing.assert_allclose(sessions.compute_scatter(vectors, diagonal=True).residual, expected.diagonal())
