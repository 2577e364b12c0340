import pickle

import numpy as np
import pytest

from spkmi.io import spool
from spkmi.io.spool import Spool, collect_samples, slice_rows

ROWS = np.arange(60, dtype=np.float32).reshape(20, 3)


@pytest.mark.parametrize(("sample_count", "expected_type"), [(0, np.ndarray), (10, np.ndarray), (11, Spool)])
def test_collect_samples_spools_only_long_audio(monkeypatch, sample_count, expected_type):
    monkeypatch.setattr(spool, "_MAX_ARRAY_SAMPLES", 10)
    samples = collect_samples(np.int16([index]) for index in range(sample_count))
    assert isinstance(samples, expected_type)
    np.testing.assert_array_equal(samples[:], np.arange(sample_count, dtype=np.float32), strict=True)


@pytest.mark.parametrize(("start", "end"), [(3, 12), (15, 99), (9, 2)])
def test_slice_rows_matches_array_slice(start, end):
    np.testing.assert_array_equal(slice_rows(Spool([ROWS]), start, end)[1:], ROWS[start:end][1:])


def test_pickled_slice_keeps_rows():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(slice_rows(Spool([ROWS]), 2, 9)))[:], ROWS[2:9])
