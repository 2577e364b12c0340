import numpy as np
import pytest

from spkmi.errors import InputError
from spkmi.storage.quantized_matrices import QuantizedMatrix, quantize_cohort


@pytest.fixture
def cohort(rng, tmp_path):
    """1000 vectors, which are also saved as cohort.npz."""
    vectors = rng.normal(size=(1000, 2000)).astype(np.float32)
    quantize_cohort(vectors).save(tmp_path / "cohort.npz")
    return vectors


def test_quantized_cohort_keeps_score_std(cohort, rng, tmp_path):
    vectors = rng.normal(size=(5, 2000)).astype(np.float32)
    actual = QuantizedMatrix.load(tmp_path / "cohort.npz", 2000).compute_products(vectors)
    np.testing.assert_allclose(actual.std(axis=1), (vectors @ cohort.T).std(axis=1), rtol=3e-3)


def test_quantized_cohort_is_five_times_smaller(cohort, tmp_path):
    assert (tmp_path / "cohort.npz").stat().st_size < cohort.nbytes / 5


def test_load_rejects_wrong_column_count(cohort, tmp_path):
    with pytest.raises(InputError, match=r"cohort\.npz.*1999 columns"):
        QuantizedMatrix.load(tmp_path / "cohort.npz", 1999)
