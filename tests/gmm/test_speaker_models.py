import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.mixture import GaussianMixture
from support import compute_reference_log_likelihoods, draw_frames, make_random_gmm

from spkmi.gmm.model import DiagGmm
from spkmi.gmm.speaker_models import SpeakerGmmOptions, fit_speaker_gmms, score_utterances
from spkmi.phonetic.ratio_search import HeldOutStatistics


def stack_gmms(gmms):
    return DiagGmm(*(np.array([getattr(gmm, name) for gmm in gmms]) for name in ("weights", "means", "variances")))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_speaker_gmms_match_scikit_learn(rng):
    speakers = [draw_frames(rng, make_random_gmm(rng, 3, 4), count) + 40 for count in (700, 128, 1500)]
    bank = fit_speaker_gmms(speakers, [frames[:3] for frames in speakers], SpeakerGmmOptions(3, 6, 1e-4))
    for index, frames in enumerate(speakers):
        initialization = {
            "weights_init": [1 / 3] * 3,
            "means_init": frames[:3],
            "precisions_init": [1 / frames.var(axis=0)] * 3,
        }
        reference = GaussianMixture(3, covariance_type="diag", max_iter=6, tol=0, reg_covar=0, **initialization)
        reference.fit(frames.astype(float))
        np.testing.assert_allclose(bank.weights[index], reference.weights_, atol=1e-4)
        np.testing.assert_allclose(bank.means[index], reference.means_, atol=1e-3)
        np.testing.assert_allclose(bank.variances[index], reference.covariances_, atol=1e-3)


@pytest.mark.parametrize(("model_count", "size"), [(1, 1), (37, 16), (3, 300)])
def test_score_utterances_matches_definition(rng, model_count, size):
    gmms = [make_random_gmm(rng, size, 5) for _ in range(model_count)]
    utterances = [rng.normal(0, 2, (count, 5)).astype(np.float32) for count in (1, 0, 300, 255, 2)]
    totals, entropies = score_utterances(stack_gmms(gmms), utterances, with_entropy=True)
    expected = [[compute_reference_log_likelihoods(gmm, frames).sum() for gmm in gmms] for frames in utterances]
    np.testing.assert_allclose(totals, expected, rtol=1e-5)
    frame_log_likelihoods = np.array(
        [compute_reference_log_likelihoods(gmm, np.concatenate(utterances)) for gmm in gmms]
    )
    np.testing.assert_allclose(entropies, entropy(softmax(frame_log_likelihoods, axis=0), base=2), atol=1e-4)


@pytest.mark.parametrize(("spacing", "bits"), [(0, 0), (60, 3)])
def test_information_ranges_from_zero_to_log_speaker_count(rng, spacing, bits):
    base_gmm = make_random_gmm(rng, 4, 3)
    gmms = [DiagGmm(base_gmm.weights, base_gmm.means + spacing * index, base_gmm.variances) for index in range(8)]
    _, entropies = score_utterances(stack_gmms(gmms), [draw_frames(rng, gmm, 50) for gmm in gmms], with_entropy=True)
    classes = np.arange(400) % 2
    statistics = HeldOutStatistics(np.bincount(classes), np.bincount(classes, entropies), [])
    np.testing.assert_allclose(statistics.compute_information(8), bits, atol=1e-5)
