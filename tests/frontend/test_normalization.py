import numpy as np
import pytest
from scipy.stats import norm, rankdata

from spkmi.frontend.normalization import (
    NORMALIZATION_METHODS,
    WARP_WINDOW_FRAMES,
    apply_cmn,
    apply_cmvn,
    normalize_batch,
    warp_features,
)


@pytest.mark.parametrize("frame_count", [1, 2, 50, WARP_WINDOW_FRAMES, 700])
def test_warping_matches_scipy_ranks(frame_count):
    rng = np.random.default_rng(frame_count)
    columns = rng.exponential(size=frame_count), rng.integers(4, size=frame_count), np.ones(frame_count)
    frames, window_size = np.column_stack(columns), min(frame_count, WARP_WINDOW_FRAMES)
    expected = []
    for index in range(frame_count):
        start = np.clip(index - window_size // 2, 0, frame_count - window_size)
        ranks = rankdata(frames[start : start + window_size], axis=0)[index - start]
        expected.append(norm.ppf((ranks - 0.5) / window_size))
    np.testing.assert_allclose(warp_features(frames), expected, atol=1e-6)


def test_cmn_preserves_variance(rng):
    frames = rng.normal(7, 3, (500, 4)).astype(np.float32)
    np.testing.assert_allclose(apply_cmn(frames).mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(apply_cmn(frames).std(axis=0), frames.std(axis=0), rtol=1e-5)


def test_cmvn_standardizes_columns_and_zeroes_constant_column(rng):
    normalized = apply_cmvn(np.column_stack([rng.normal(1000, 3, 500), np.full(500, 0.1)]).astype(np.float32))
    np.testing.assert_allclose(normalized.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(normalized.std(axis=0), [1, 0], atol=1e-5)


@pytest.mark.parametrize("method", NORMALIZATION_METHODS)
def test_batch_keeps_position_of_empty_utterance(method, rng):
    first, empty, last = (rng.normal(size=(frame_count, 3)).astype(np.float32) for frame_count in (40, 0, 7))
    expected = [NORMALIZATION_METHODS[method](first), empty, NORMALIZATION_METHODS[method](last)]
    np.testing.assert_equal(normalize_batch(method, [first, empty, last]), expected)
