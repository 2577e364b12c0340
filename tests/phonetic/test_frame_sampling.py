import numpy as np
import pytest
from support import synthesize_speech

from spkmi.frontend.cepstra import PHONE_MFCC
from spkmi.phonetic.frame_sampling import SamplingUnit, Sentence, apportion_counts

SAMPLE_COUNT, WINDOW, GRID_STEP, DENSE_STEP, CLASS_COUNT = 16000, 320, 160, 4, 4


def make_random_unit(rng):
    """Return a unit of two sentences with random phone boundaries, and those sentences."""
    sentences = []
    for index in range(2):
        boundaries = np.sort(rng.choice(SAMPLE_COUNT, 24, replace=False))
        spans = np.column_stack([boundaries[:-1], boundaries[1:], rng.integers(-1, CLASS_COUNT, 23)])
        samples = synthesize_speech(1, SAMPLE_COUNT, take=index).astype(np.float32)
        sentences.append(Sentence(f"u{index}", samples, spans[spans[:, 2] >= 0]))
    return SamplingUnit.from_sentences("s", "s", sentences, CLASS_COUNT, PHONE_MFCC), sentences


def enumerate_frames(unit, sentences, step):
    """Map each frame start at a multiple of `step` to its class, by exhaustive search."""
    return {
        unit.sentence_offsets[sentence.name] + start: class_index
        for sentence in sentences
        for phone_start, phone_end, class_index in sentence.spans
        for start in range(0, SAMPLE_COUNT, step)
        if phone_start <= start and start + WINDOW <= phone_end
    }


@pytest.mark.parametrize("seed", range(10))
def test_sample_frames_without_ratio_returns_grid(seed):
    rng = np.random.default_rng(seed)
    unit, sentences = make_random_unit(rng)
    expected = sorted(enumerate_frames(unit, sentences, GRID_STEP).items())
    assert list(zip(*unit.sample_frames(None, rng), strict=True)) == expected
    assert unit.frame_count == len(expected)


@pytest.mark.parametrize("seed", range(10))
def test_sample_frames_meets_ratio_with_even_spacing(seed):
    rng = np.random.default_rng(seed)
    unit, sentences = make_random_unit(rng)
    class_by_start, ratio = enumerate_frames(unit, sentences, DENSE_STEP), rng.dirichlet([1] * CLASS_COUNT)
    frames = unit.sample_frames(ratio, rng)
    assert len(frames.starts) == unit.frame_count
    assert abs(np.bincount(frames.class_indices, minlength=CLASS_COUNT) - ratio * unit.frame_count).max() < 1
    assert [class_by_start[start] for start in frames.starts] == frames.class_indices.tolist()
    for class_index in range(CLASS_COUNT):
        available = sorted(start for start in class_by_start if class_by_start[start] == class_index)
        gaps = np.diff(np.searchsorted(available, frames.starts[frames.class_indices == class_index]))
        assert len(gaps) == 0 or np.ptp(gaps) <= 1


def test_dense_features_equal_grid_features_at_grid_positions(rng):
    unit, sentences = make_random_unit(rng)
    starts = unit.dense.sample_frames(unit.dense.frame_counts, np.zeros(CLASS_COUNT)).starts
    features = PHONE_MFCC.compute_statics(unit.samples, starts)
    for sentence in sentences:
        offsets = starts - unit.sentence_offsets[sentence.name]
        is_on_grid = (offsets % GRID_STEP == 0) & (offsets >= 0) & (offsets < SAMPLE_COUNT)
        assert is_on_grid.sum() > 20
        expected = PHONE_MFCC.compute_batch([sentence.samples])[0][offsets[is_on_grid] // GRID_STEP]
        np.testing.assert_allclose(features[is_on_grid], expected, atol=1e-4)


def test_sample_frames_repeats_frames_of_rare_class(rng):
    sentence = Sentence("u", np.zeros(16000, np.float32), np.array([[0, 324, 0], [324, 16000, 1]]))
    frames = SamplingUnit.from_sentences("u", "s", [sentence], 2, PHONE_MFCC).sample_frames(np.array([0.5, 0.5]), rng)
    assert sorted(np.unique(frames.starts[frames.class_indices == 0], return_counts=True)[1]) == [24, 25]


@pytest.mark.parametrize(
    ("ratio", "total", "available_counts", "expected"),
    [
        ([0.5, 0.3, 0.2], 100, [0, 9, 9], [0, 60, 40]),
        ([1.0, 0, 0], 100, [0, 10, 30], [0, 25, 75]),
        ([0.5, 0.5], 0, [0, 0], [0, 0]),
    ],
)
def test_apportion_counts_redistributes_absent_class(ratio, total, available_counts, expected):
    assert apportion_counts(np.array(ratio), total, np.array(available_counts)).tolist() == expected
