import numpy as np

from spkmi.gmm.adaptation import adapt_means
from spkmi.gmm.model import DiagGmm


def test_adapt_means_weights_frames_against_relevance():
    ubm = DiagGmm(np.full(2, 0.5), np.array([[0.0], [100.0]]), np.ones((2, 1)))
    adapted = adapt_means(ubm, [np.full((4, 1), 2.0), np.full((2, 1), 2.0)], 14)
    np.testing.assert_allclose(adapted[:, 0], [6 * 2 / 20, 100], atol=1e-6)
