import numpy as np
import pytest

from spkmi.selection.mutual_information import compute_mutual_information

ERROR_RATE = 0.11
CHANNEL_CAPACITY = 1 + ERROR_RATE * np.log2(ERROR_RATE) + (1 - ERROR_RATE) * np.log2(1 - ERROR_RATE)


@pytest.mark.parametrize(
    ("joint_counts", "expected_bits"),
    [
        (np.outer([1, 2, 3], [4, 5]), 0),
        (7 * np.eye(8, dtype=int), 3),
        (np.array([[89, 11], [11, 89]]), CHANNEL_CAPACITY),
    ],
)
def test_mutual_information_matches_closed_form(joint_counts, expected_bits):
    assert compute_mutual_information(joint_counts) == pytest.approx(expected_bits, abs=1e-12)
