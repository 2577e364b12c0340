from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import compute_reference_log_likelihoods, draw_frames, make_random_gmm, read_scores, synthesize_speech
from threadpoolctl import threadpool_info

import spkmi as api


def test_models_and_scores_match_commands(trained):
    background, enroll, test = (api.read_features(trained / name) for name in ("background", "enroll", "test"))
    ubm = api.train_ubm(background.frames, 4)
    np.testing.assert_allclose(ubm.means, api.Gmm.load(trained / "ubm").means, atol=1e-5)
    ubm.save(trained / "api.dubm")
    assert (trained / "api.dubm").read_bytes() == (trained / "ubm/final.dubm").read_bytes()

    models = {enroll.speakers[utterance]: ubm.adapt(frames) for utterance, frames in enroll.frames.items()}
    command_scores = read_scores(trained / "scores")
    expected = [[command_scores[model, utterance] for utterance in test.frames] for model in models]
    np.testing.assert_allclose(ubm.score(models, test.frames), expected, atol=1e-5)
    frames = next(iter(test.frames.values()))
    assert api.Gmm.load(trained / "api.dubm").score(models["s0"], frames) == pytest.approx(expected[0][0], abs=1e-5)
    np.testing.assert_allclose(ubm.log_likelihoods(frames), compute_reference_log_likelihoods(ubm, frames), atol=1e-4)


def test_concurrent_calls_match_sequential_calls_and_restore_blas_threads(rng):
    frame_sets = [draw_frames(rng, make_random_gmm(rng, 4, dim), 20000) for dim in range(3, 7)]

    def compute_results(frames):
        ubm = api.train_ubm(frames, 8, num_iters=2)
        scores = ubm.score([ubm.adapt(frames[:500])], [frames[:5000], frames[5000:]])
        return scores, api.FrontEnd().features(synthesize_speech(), 8000)

    expected, expected_thread_pools = list(map(compute_results, frame_sets)), threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_equal(list(pool.map(compute_results, 3 * frame_sets)), 3 * expected)
    assert threadpool_info() == expected_thread_pools
